// Builds the .vsix with the wheel inside it. Usage: node package.mjs [OUTPUT.vsix]; PYTHON names the interpreter.
import { createVSIX } from "@vscode/vsce";
import { buildSync } from "esbuild";
import { execFileSync } from "node:child_process";
import { copyFileSync, rmSync } from "node:fs";
import { resolve } from "node:path";

const packagePath = resolve(process.argv[2] ?? "warplens.vsix");
process.chdir(import.meta.dirname);

rmSync("dist", { recursive: true, force: true });
buildSync({
  entryPoints: ["src/extension.ts"],
  outfile: "dist/extension.js",
  bundle: true,
  minify: true,
  platform: "node",
  external: ["vscode"],
});
const wheel = ["-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", "dist", "../.."];
execFileSync(process.env.PYTHON ?? "python3", wheel, { stdio: "inherit" });
copyFileSync("../../ptxsim/launch/launch.schema.json", "dist/launch.schema.json");
copyFileSync("../../LICENSE", "dist/LICENSE");
await createVSIX({ packagePath, dependencies: false, allowMissingRepository: true, skipLicense: true });
