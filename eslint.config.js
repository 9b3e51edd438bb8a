import js from '@eslint/js';
import { createNodeResolver, importX } from 'eslint-plugin-import-x';
import globals from 'globals';
import typescript from 'typescript-eslint';

// A layer imports only from those after it (docs/architecture.md).
const layers = [
  'cli',
  'install',
  'deploy',
  'commands',
  'controller',
  'reconcile',
  'desired',
  'state',
  'migrate',
  'bundle',
  'policy',
  'kube',
  'observe',
  'model',
  'util',
];
const forbiddenIn = (layer) => [
  ...layers.slice(0, layers.indexOf(layer)),
  // Decisions are pure, so they cannot reach the cluster or the logs either.
  ...(layer === 'policy' ? ['kube', 'observe'] : []),
];

const USE_THE_CLOCK = 'Take time from util/clock.ts, which tests can move.';

export default typescript.config(
  { ignores: ['dist'] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
  { files: ['test/**'], languageOptions: { globals: globals.jest } },
  {
    files: ['src/**/*.ts'],
    extends: [typescript.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/switch-exhaustiveness-check': ['error', { considerDefaultExhaustiveForUnions: true }],
    },
  },
  {
    files: ['src/**/*.ts'],
    plugins: { 'import-x': importX },
    settings: { 'import-x/extensions': ['.ts'], 'import-x/resolver-next': [createNodeResolver()] },
    rules: {
      'import-x/no-cycle': ['error', { includeTypes: true, ignoreExternal: true }],
      'import-x/no-self-import': 'error',
    },
  },
  {
    files: ['src/**/*.ts'],
    ignores: ['src/util/clock.ts'],
    rules: {
      'no-restricted-globals': [
        'error',
        {
          globals: ['performance', 'setTimeout', 'setInterval', 'setImmediate'].map((name) => ({
            name,
            message: USE_THE_CLOCK,
          })),
          checkGlobalObject: true,
        },
      ],
      'no-restricted-properties': ['error', { object: 'Date', property: 'now', message: USE_THE_CLOCK }],
      'no-restricted-syntax': [
        'error',
        { selector: 'NewExpression[callee.name="Date"][arguments.length=0]', message: USE_THE_CLOCK },
        {
          selector: ':matches(ImportDeclaration, ImportExpression)[source.value=/^(node:)?(timers|perf_hooks)/]',
          message: USE_THE_CLOCK,
        },
      ],
    },
  },
  layers.map((layer) => ({
    files: [`src/${layer}/**/*.ts`],
    rules: {
      'no-restricted-imports': [
        'error',
        {
          patterns: [
            {
              regex: `^(\\.\\./)+(${[...forbiddenIn(layer), 'main', 'index'].join('|')})[/.]`,
              message: 'Imports point down the list of layers in docs/architecture.md.',
            },
          ],
        },
      ],
    },
  })),
);
