import type { Invocation } from './invocation.ts';

export const list: (invocation: Invocation) => Promise<number> = () => Promise.reject(new Error('not built yet'));
