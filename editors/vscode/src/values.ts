// Values under the mouse, beside the code, and after the run.
import * as vscode from "vscode";

// VS Code's own guess drops the `%` of a register.
const EXPRESSION = /(?<![\w.$])[%$A-Za-z_][\w$]*(?:\.[xyzw]\b)?/;
const REGISTER = /%[\w$]+(?:\.[xyzw]\b)?/g;
// Further up, a register has probably been written again since.
const LINES_WITH_VALUES = 12;

/** Where each register is last named, in the lines that lead up to the stop. */
function recentRegisters(document: vscode.TextDocument, stoppedLine: number): Map<string, vscode.Range> {
  const ranges = new Map<string, vscode.Range>();
  for (let line = stoppedLine; line >= Math.max(0, stoppedLine - LINES_WITH_VALUES); line--) {
    const code = document.lineAt(line).text.replace(/\/\/.*/, "");
    if (/^\s*\.(reg|entry|func|visible)\b/.test(code)) break;
    for (const { 0: name, index } of code.matchAll(REGISTER)) {
      if (!ranges.has(name)) ranges.set(name, new vscode.Range(line, index, line, index + name.length));
    }
  }
  return ranges;
}

async function inlineValues(
  document: vscode.TextDocument,
  { frameId, stoppedLocation }: vscode.InlineValueContext,
) {
  const session = vscode.debug.activeDebugSession;
  if (session?.type !== "ptx") return [];
  const values = [...recentRegisters(document, stoppedLocation.start.line)].map(
    async ([expression, range]) => {
      const { result } = await session.customRequest("evaluate", { expression, frameId, context: "watch" });
      // Beside the code there is room for `y+20`, but not for the address before it.
      return new vscode.InlineValueText(
        range,
        `${expression} = ${result.replace(/^\d+ \(([A-Za-z_$].*)\)$/, "$1")}`,
      );
    },
  );
  // A register of an inner block is out of scope.
  return (await Promise.allSettled(values)).flatMap((one) => (one.status === "fulfilled" ? [one.value] : []));
}

export function registerValues(): vscode.Disposable[] {
  // A session stays after its run, so that its buffers can be seen and saved, until the next one starts.
  let finished: vscode.DebugSession | undefined;
  return [
    vscode.debug.registerDebugConfigurationProvider("ptx", {
      resolveDebugConfigurationWithSubstitutedVariables: (_folder, given) => ({ stopAtEnd: true, ...given }),
    }),
    vscode.debug.onDidStartDebugSession((session) => {
      if (finished && session.type === "ptx" && finished.id !== session.id) void vscode.debug.stopDebugging(finished);
    }),
    vscode.debug.registerDebugAdapterTrackerFactory("ptx", {
      createDebugAdapterTracker: (session) => ({
        onDidSendMessage({ event, body }) {
          if (event === "stopped" && body.reason === "end") finished = session;
          else if (finished === session && ["stopped", "continued", "terminated"].includes(event)) finished = undefined;
        },
      }),
    }),
    vscode.languages.registerEvaluatableExpressionProvider("ptx", {
      provideEvaluatableExpression(document, position) {
        const range = document.getWordRangeAtPosition(position, EXPRESSION);
        return range && new vscode.EvaluatableExpression(range);
      },
    }),
    vscode.languages.registerInlineValuesProvider("ptx", {
      provideInlineValues: (document, _viewport, context) => inlineValues(document, context),
    }),
  ];
}
