import { isBundle } from '../model/bundle.ts';
import { InputError } from '../model/errors.ts';
import { unlessAborted } from '../util/async.ts';
import * as clock from '../util/clock.ts';
import type { Source } from './source.ts';

/** The bundles that a library user's program yields. */
export function iterableSource(iterable: AsyncIterable<unknown> | undefined): Source {
  if (iterable !== undefined && typeof iterable?.[Symbol.asyncIterator] !== 'function')
    throw new InputError('the option updates must be an async iterable, such as what an async generator returns');
  return {
    isChanging: false,
    async *updates(signal) {
      const iterator = iterable?.[Symbol.asyncIterator]();
      try {
        while (iterator) {
          const next = await unlessAborted(Promise.resolve(iterator.next()), signal);
          if (next.done) return;
          yield isBundle(next.value)
            ? next.value
            : new InputError('an update must come from createBundle or loadBundle');
          // A program that never waits must not keep the watches from being served.
          await clock.nextTurn();
        }
      } finally {
        // It is not awaited: a generator that is waiting for something ends only after that.
        Promise.resolve(iterator?.return?.()).catch(() => undefined);
      }
    },
  };
}
