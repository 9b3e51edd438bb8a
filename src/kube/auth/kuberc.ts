import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { fileProblem, InputError } from '../../model/errors.ts';
import { isObject, stringifyJson, textAt, type Json } from '../../util/json.ts';
import { quote, suggest } from '../../util/text.ts';

/** A kuberc's limit on credential plugins. `allowlist` is empty for DenyAll. */
export interface PluginPolicy {
  file: string;
  allowlist: string[];
}

export type ParseDocuments = (bytes: Buffer, file: string) => Iterable<Json>;

const POLICIES = ['AllowAll', 'DenyAll', 'Allowlist'];

/**
 * Finds the kuberc as kubectl does. kubectl passes over a default file that it cannot parse, and over documents of
 * another version. Those may forbid a plugin, so here the first is an error and the others count.
 */
export function readPluginPolicies(
  flag: string | undefined,
  env: NodeJS.ProcessEnv,
  parse: ParseDocuments,
): PluginPolicy[] {
  if (env.KUBERC === 'off' || env.KUBECTL_KUBERC?.toLowerCase() === 'false') {
    if (flag) throw new InputError('--kuberc is given, but KUBERC or KUBECTL_KUBERC turns kuberc off: drop one');
    return [];
  }
  const named = flag || env.KUBERC;
  const file = named || path.join(env.HOME || os.homedir(), '.kube', 'kuberc');
  let bytes: Buffer;
  try {
    bytes = fs.readFileSync(file);
  } catch (cause) {
    if (!named && ['ENOENT', 'ENOTDIR'].includes((cause as NodeJS.ErrnoException).code!)) return [];
    throw new InputError(`${file}: cannot read the kuberc: ${fileProblem(cause)}`, { cause });
  }
  return [...parse(bytes, file)].flatMap((document) => policyIn(document, file) ?? []);
}

function policyIn(document: Json, file: string): PluginPolicy | undefined {
  const fault = (problem: string): InputError => new InputError(`${file}: ${problem}`);
  if (!isObject(document)) throw fault('a kuberc must be a map, with kind: Preference');
  const policy = (document.credentialPluginPolicy ?? '') === '' ? 'AllowAll' : document.credentialPluginPolicy;
  const entries = document.credentialPluginAllowlist ?? undefined;
  if (typeof policy !== 'string' || !POLICIES.includes(policy)) {
    const written = typeof policy === 'string' ? policy : stringifyJson(policy);
    throw fault(`credentialPluginPolicy cannot be ${quote(written)}: ${suggest(written, POLICIES)}`);
  }
  if (policy !== 'Allowlist') {
    if (entries !== undefined) throw fault('credentialPluginAllowlist needs credentialPluginPolicy: Allowlist');
    return policy === 'DenyAll' ? { file, allowlist: [] } : undefined;
  }
  if (!Array.isArray(entries) || entries.length === 0)
    throw fault('credentialPluginAllowlist lists no plugin: list some, or set credentialPluginPolicy to DenyAll');

  const allowlist = entries.map((entry, index) => {
    const subject = `entry ${index + 1} of credentialPluginAllowlist`;
    // kubectl 1.35 calls it `name`.
    const [command, other = command] = ['command', 'name'].flatMap((key) => textAt(entry, [key]) || []);
    if (!command || other !== command) throw fault(`${subject} must name one plugin: write it like command: kubelogin`);
    const normal = path.join(command, '.');
    if (command !== normal) throw fault(`${subject} is not a normalised path: write ${quote(normal)}`);
    return command;
  });
  return { file, allowlist };
}

/**
 * Gives what to run for a plugin's command, or throws. Under an allowlist that is the file that was checked, so that a
 * PATH in the kubeconfig cannot choose another. As in kubectl, links are not followed and there are no patterns.
 */
export function permittedCommand(command: string, policies: readonly PluginPolicy[]): string {
  if (policies.length === 0) return command;
  const found = lookUp(command);
  for (const { file, allowlist } of policies) {
    const refusal = `${file} does not allow the credential plugin ${quote(found ?? command)}`;
    if (allowlist.length === 0) throw new Error(`${refusal}: its credentialPluginPolicy is DenyAll`);
    if (!allowlist.some((entry) => entry === command || (found !== undefined && lookUp(entry) === found)))
      throw new Error(`${refusal}: if you trust it, add it to credentialPluginAllowlist`);
  }
  if (found === undefined) throw new Error(`the credential plugin ${quote(command)} is not on PATH`);
  return found;
}

/** As Go's exec.LookPath, which never takes a program from a relative folder of PATH. */
function lookUp(command: string): string | undefined {
  if (command.includes(path.sep)) return path.normalize(command);
  const folders = process.env.PATH?.split(path.delimiter).filter((folder) => path.isAbsolute(folder)) ?? [];
  return folders.map((folder) => path.join(folder, command)).find(isExecutable);
}

function isExecutable(file: string): boolean {
  try {
    fs.accessSync(file, fs.constants.X_OK);
    return fs.statSync(file).isFile();
  } catch {
    return false;
  }
}
