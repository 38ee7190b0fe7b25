// node build.js FOLDER: bundles the page into that folder.

import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { build } from "esbuild";

const folder = process.argv[2];
const { outputFiles, metafile } = await build({
  entryPoints: [
    "src/main.tsx",
    "src/theme-first.ts",
    "src/graph/layout-worker.ts",
    "src/index.html",
    "src/icon.svg",
  ],
  entryNames: "[name]",
  assetNames: "[name]",
  loader: { ".html": "copy", ".svg": "copy", ".woff2": "file" },
  outdir: folder,
  bundle: true,
  minify: true,
  target: "es2022",
  metafile: true,
  write: false,
});

const packages = Object.keys(metafile.inputs).flatMap(
  (path) => path.match(/^.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0] ?? [],
);
const licenses = [...new Set(packages)].sort().map((path) => {
  const texts = readdirSync(path).filter((name) => /^licen[cs]e/i.test(name));
  return [
    path.split("node_modules/").pop(),
    ...texts.map((name) => readFileSync(join(path, name), "utf8")),
  ].join("\n\n");
});

rmSync(folder, { recursive: true, force: true });
mkdirSync(folder, { recursive: true });
for (const file of outputFiles) writeFileSync(join(folder, basename(file.path)), file.contents);
writeFileSync(join(folder, "licenses.txt"), licenses.join("\n\n\n"));
