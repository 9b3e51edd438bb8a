import type { Access } from '../kube/auth/credentials.ts';
import { migrateResource, type Migrated } from '../migrate/resource.ts';
import { Connection } from './connection.ts';
import type { Options } from './options.ts';

export function migrate(resource: string, access: Access, options: Options): Promise<Migrated> {
  const connection = new Connection(access, options, { fieldManager: 'kube-ensure' });
  const client = connection.client.with({ signal: options.signal });
  const context = { ...connection.migration, client, discovery: connection.discovery };
  return migrateResource(context, resource, options.deadlineMs).finally(() => connection.close());
}
