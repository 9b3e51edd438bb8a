import fs from 'node:fs';
import path from 'node:path';
import { ROOT } from '../support/product.js';

const pagesIn = (folder, options) =>
  fs
    .readdirSync(path.join(ROOT, folder), options)
    .filter((name) => name.endsWith('.md'))
    .map((name) => path.join(folder, name));
const PAGES = [...pagesIn('.'), ...['docs', 'examples'].flatMap((folder) => pagesIn(folder, { recursive: true }))];
const proseOf = (file) => fs.readFileSync(file, 'utf8').replace(/^ *```[^]*?```/gm, '');
const anchorOf = (heading) =>
  heading
    .toLowerCase()
    .replace(/[^\w -]/g, '')
    .replaceAll(' ', '-');

test.each(PAGES)('every link of %s leads somewhere', (page) => {
  const from = path.join(ROOT, page);
  const links = [...proseOf(from).matchAll(/\]\((?!https:)([^)#]*)#?([^)]*)\)/g)];
  const broken = links.filter(([, file, anchor]) => {
    const to = file ? path.join(path.dirname(from), file) : from;
    if (!fs.existsSync(to)) return true;
    return anchor && ![...proseOf(to).matchAll(/^#+ (.*)/gm)].some(([, heading]) => anchorOf(heading) === anchor);
  });
  expect(broken.map(([link]) => link)).toEqual([]);
});
