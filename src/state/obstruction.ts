import { ApiError, isAdmissionFailure } from '../kube/api-error.ts';
import { ClusterError, InputError } from '../model/errors.ts';

// A plain 5xx is usually a hiccup. Only after this many in a row is it taken to last.
const MAX_HICCUPS = 3;

/** Tells a state that cannot be written, such as behind a dead webhook, from a passing fault. */
export class Obstruction {
  private hiccups = 0;

  /** Gives back a refusal that will last, and throws one that may pass. */
  async tryWrite(write: () => Promise<void>): Promise<ClusterError | undefined> {
    try {
      await write();
      this.hiccups = 0;
      return undefined;
    } catch (error) {
      if (!(error instanceof ClusterError)) throw error;
      const answer = error instanceof ApiError ? error : error.cause;
      if (answer instanceof InputError) return error;
      if (!(answer instanceof ApiError) || [401, 429].includes(answer.code)) throw error;
      const isLasting = answer.errorClass !== 'transient' || isAdmissionFailure(answer.message);
      if (!isLasting && ++this.hiccups < MAX_HICCUPS) throw error;
      return error;
    }
  }
}
