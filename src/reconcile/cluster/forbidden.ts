import { hasCode, isAdmissionFailure, type ApiError } from '../../kube/api-error.ts';
import { groupKindOf, type Reference } from '../../model/object.ts';

/** The authorizer refused this verb. Admission, quota and RBAC's check for escalation answer 403 too. */
export function isForbidden(error: unknown, verb: string): error is ApiError {
  if (!hasCode(error, 403) || isAdmissionFailure(error.message)) return false;
  return error.message.includes(` cannot ${verb} resource `);
}

/** Learns where this account may not patch, and so not send dry runs, from one refusal for each kind and namespace. */
export class DryRunRights {
  private readonly forbidden = new Set<string>();
  private readonly firstTries = new Map<string, Promise<unknown>>();

  /** Whether any has been refused. */
  get areLacking(): boolean {
    return this.forbidden.size > 0;
  }

  /** The server's answer, or else the prediction. */
  async ask<T>(reference: Reference, send: () => Promise<T>, predict: () => T | Promise<T>): Promise<T> {
    const id = `${groupKindOf(reference)} ${reference.namespace}`;
    const first = this.firstTries.get(id);
    if (first) await first;
    if (this.forbidden.has(id)) return predict();
    const sent = send().then(
      (answer) => ({ answer }),
      (error: unknown) => {
        if (!isForbidden(error, 'patch')) throw error;
        this.forbidden.add(id);
      },
    );
    if (!first) this.firstTries.set(id, Promise.allSettled([sent]));
    const reply = await sent;
    return reply ? reply.answer : predict();
  }
}
