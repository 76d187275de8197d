// Lays the extension out in dist/, with the wheel inside it, and packs that.
// Usage: node package.mjs [OUTPUT.vsix]. PYTHON names the interpreter that builds the wheel.
import { createVSIX } from "@vscode/vsce";
import { buildSync } from "esbuild";
import { execFileSync } from "node:child_process";
import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, resolve } from "node:path";

const SCHEMA = "../../ptxsim/launch/launch.schema.json";
const COPIED = ["README.md", "language-configuration.json", "syntaxes", "../../LICENSE", SCHEMA];

const readJson = (file) => JSON.parse(readFileSync(file, "utf8"));

/** VS Code pastes a debugger's attributes into a schema of its own, where our `$ref`s would lead nowhere. */
function inlined(node, definitions, enclosing = []) {
  if (Array.isArray(node)) return node.map((item) => inlined(item, definitions, enclosing));
  if (node === null || typeof node !== "object") return node;
  const { $ref, ...own } = node;
  const name = $ref && basename($ref);
  const referred =
    name && !enclosing.includes(name) && inlined(definitions[name], definitions, [...enclosing, name]);
  const entries = Object.entries(own).map(([key, value]) => [key, inlined(value, definitions, enclosing)]);
  return { ...referred, ...Object.fromEntries(entries) };
}

/** A configuration in launch.json takes a launch file's keys beside the debugger's own. */
function manifest() {
  const { scripts, dependencies, devDependencies, ...kept } = readJson("package.json");
  const { $schema, ...launchKeys } = readJson(SCHEMA).properties;
  const { launch } = kept.contributes.debuggers[0].configurationAttributes;
  launch.properties = { ...inlined(launchKeys, readJson(SCHEMA).definitions), ...launch.properties };
  return kept;
}

const packagePath = resolve(process.argv[2] ?? "warplens.vsix");
process.chdir(import.meta.dirname);

rmSync("dist", { recursive: true, force: true });
buildSync({
  absWorkingDir: import.meta.dirname,
  entryPoints: ["src/extension.ts"],
  outfile: "dist/extension.js",
  bundle: true,
  minify: true,
  platform: "node",
  external: ["vscode"],
});
for (const file of COPIED) cpSync(file, `dist/${basename(file)}`, { recursive: true });
writeFileSync("dist/package.json", JSON.stringify(manifest()));
writeFileSync("dist/.vscodeignore", "");
const wheel = ["-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", "dist", "../.."];
execFileSync(process.env.PYTHON ?? "python3", wheel, { stdio: "inherit" });
await createVSIX({ cwd: resolve("dist"), packagePath, dependencies: false, allowMissingRepository: true });
