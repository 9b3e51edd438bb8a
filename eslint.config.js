import js from '@eslint/js';
import globals from 'globals';
import typescript from 'typescript-eslint';

// A layer imports only from those after it (docs/architecture.md).
const layers = ['cli', 'ensure', 'state', 'migrate', 'bundle', 'policy', 'kube', 'observe', 'model', 'util'];
const forbiddenIn = (layer) => [
  ...layers.slice(0, layers.indexOf(layer)),
  // Decisions are pure, so they cannot reach the cluster or the logs either.
  ...(layer === 'policy' ? ['kube', 'observe'] : []),
];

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
