// What the debugger evaluates under the mouse and beside the code. VS Code's own guess drops the `%` of a register.
import * as vscode from "vscode";

const EXPRESSION = /(?<![\w.$])[%$A-Za-z_][\w$]*(?:\.[xyzw]\b)?/;
const REGISTER = /%[\w$]+(?:\.[xyzw]\b)?/g;
// Further up, a register has probably been written again since.
const LINES_WITH_VALUES = 12;

function inlineValues(document: vscode.TextDocument, stoppedLine: number): vscode.InlineValue[] {
  const values = new Map<string, vscode.InlineValue>();
  for (let line = stoppedLine; line >= Math.max(0, stoppedLine - LINES_WITH_VALUES); line--) {
    const code = document.lineAt(line).text.replace(/\/\/.*/, "");
    if (/^\s*\.(reg|entry|func|visible)\b/.test(code)) break;
    for (const { 0: name, index } of code.matchAll(REGISTER)) {
      const range = new vscode.Range(line, index, line, index + name.length);
      if (!values.has(name)) values.set(name, new vscode.InlineValueEvaluatableExpression(range, name));
    }
  }
  return [...values.values()];
}

export function registerValues(): vscode.Disposable[] {
  return [
    vscode.languages.registerEvaluatableExpressionProvider("ptx", {
      provideEvaluatableExpression(document, position) {
        const range = document.getWordRangeAtPosition(position, EXPRESSION);
        return range && new vscode.EvaluatableExpression(range);
      },
    }),
    vscode.languages.registerInlineValuesProvider("ptx", {
      provideInlineValues: (document, _viewport, context) =>
        inlineValues(document, context.stoppedLocation.start.line),
    }),
  ];
}
