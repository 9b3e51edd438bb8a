import type { Invocation } from './invocation.ts';

export const history: (invocation: Invocation) => Promise<number> = () => Promise.reject(new Error('not built yet'));
export const undo = history;
