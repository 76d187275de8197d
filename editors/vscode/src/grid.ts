// An array as a heat map beside the code, drawn anew at each stop.
import * as vscode from "vscode";
import { showingErrors } from "./errors";

interface Cell {
  text: string;
  heat: number | null; // from 0 to 1; null for a NaN or an infinity
}

interface Grid {
  summary: string;
  height: number; // of a cell, in elements
  width: number;
  cells: Cell[][];
}

const MOST_COLUMNS_WITH_NUMBERS = 16;
const MARKS: Record<string, string> = { nan: "N", inf: "+", "-inf": "−" };
const STYLE = `
  body { --hot: #4c9aee; color: var(--vscode-foreground); }
  body.vscode-dark, body.vscode-high-contrast:not(.vscode-high-contrast-light) { --hot: #1f6fd0; }
  h1, table { font-family: var(--vscode-editor-font-family); font-size: 12px; }
  h1 { font-size: 14px; margin-bottom: 0; }
  table { border-collapse: collapse; }
  th { color: var(--vscode-descriptionForeground); font-weight: normal; text-align: right; padding: 0 6px; }
  td { background: color-mix(in srgb, var(--hot) calc(8% + var(--heat) * 92%), transparent); }
  td:hover { outline: 1px solid var(--vscode-foreground); }
  .numbers td { padding: 2px 6px; text-align: right; border: 1px solid var(--vscode-editor-background); }
  .map { table-layout: fixed; width: 100%; max-width: 720px; line-height: 0; font-size: 9px; }
  .map th { padding: 0 4px 0 0; white-space: nowrap; }
  .map thead th { text-align: left; height: 14px; padding: 0; }
  .map thead th:first-child { width: 36px; }
  .map td { padding: 0; height: var(--side); text-align: center; font-size: var(--side); }
  td.nan, b.nan { background: #c4262e; color: white; }
  td.inf, b.inf { background: #f2b01e; color: black; }
  b { padding: 0 5px; font-weight: normal; }
  .scale { padding: 0 30px; margin-right: 4px; background: linear-gradient(to right, transparent, var(--hot)); }`;

const escaped = (text: string) => text.replace(/[&<>"']/g, (mark) => `&#${mark.charCodeAt(0)};`);

function table({ cells, height, width }: Grid): string {
  const first = cells[0] ?? [];
  const columns = first.length;
  const hasNumbers = columns <= MOST_COLUMNS_WITH_NUMBERS && height * width === 1;
  const label = (at: number, size: number) => `<th>${hasNumbers || at % 8 === 0 ? at * size : ""}</th>`;
  const cell = ({ text, heat }: Cell, row: number, column: number) => {
    const look = heat === null ? `class="${text === "nan" ? "nan" : "inf"}"` : `style="--heat:${Number(heat)}"`;
    const shown = hasNumbers ? escaped(text) : (MARKS[text] ?? "");
    return `<td ${look} title="[${row * height}][${column * width}] ${escaped(text)}">${shown}</td>`;
  };
  const rows = cells.map(
    (own, row) => `<tr>${label(row, height)}${own.map((one, at) => cell(one, row, at)).join("")}</tr>`,
  );
  const side = Math.max(4, Math.min(12, Math.floor(512 / columns)));
  return `<table class="${hasNumbers ? "numbers" : "map"}" style="--side:${side}px">
    <thead><tr><th></th>${first.map((_, at) => label(at, width)).join("")}</tr></thead>${rows.join("")}</table>`;
}

function picture(grid: Grid): string {
  const means = grid.height * grid.width > 1 ? `. A cell is the mean of ${grid.height} x ${grid.width}` : "";
  return `<p>${escaped(grid.summary + means)}</p>${table(grid)}
    <p>low <b class="scale"></b> high &ensp; <b class="nan">NaN</b> <b class="inf">±inf</b></p>`;
}

function page(request: string, body: string): string {
  return `<!DOCTYPE html><html><head>
    <meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
    <style>${STYLE}</style></head><body><h1>${escaped(request)}</h1>${body}</body></html>`;
}

export function registerGrid(): vscode.Disposable[] {
  const panels = new Map<vscode.WebviewPanel, string>();

  async function draw(panel: vscode.WebviewPanel, request: string): Promise<void> {
    const { activeDebugSession: session, activeStackItem: item } = vscode.debug;
    if (session?.type !== "ptx" || !panel.visible) return;
    const frameId = item instanceof vscode.DebugStackFrame ? item.frameId : undefined;
    const body = await session
      .customRequest("warplens/grid", { expression: request, frameId })
      .then(picture, (error: Error) => `<p>${escaped(error.message)}</p>`);
    if (panels.has(panel)) panel.webview.html = page(request, body);
  }

  // One stop brings several of the events below.
  let pending: NodeJS.Timeout | undefined;
  function drawAll(): void {
    clearTimeout(pending);
    pending = setTimeout(() => panels.forEach((request, panel) => void draw(panel, request)), 50);
  }

  async function show(clicked?: { variable?: { evaluateName?: string } }): Promise<void> {
    if (vscode.debug.activeDebugSession?.type !== "ptx") throw new Error("No kernel is being debugged.");
    const name = clicked?.variable?.evaluateName ?? "";
    const request = await vscode.window.showInputBox({
      title: "Show as grid",
      prompt: "Such as “tile”, “y 4x6” or “&a[64] 8x8 stride 128”.",
      value: name,
      valueSelection: [name.length, name.length],
    });
    if (!request) return;
    const place = { viewColumn: vscode.ViewColumn.Beside, preserveFocus: true };
    const panel = vscode.window.createWebviewPanel("warplens.grid", request, place, { localResourceRoots: [] });
    panels.set(panel, request);
    panel.onDidDispose(() => panels.delete(panel));
    panel.onDidChangeViewState(() => draw(panel, request));
    await draw(panel, request);
  }

  return [
    vscode.commands.registerCommand("warplens.showGrid", showingErrors(show)),
    // Each stop, and each choice of a thread or frame, makes a frame active.
    vscode.debug.onDidChangeActiveStackItem((item) => item instanceof vscode.DebugStackFrame && drawAll()),
    vscode.debug.registerDebugAdapterTrackerFactory("ptx", {
      createDebugAdapterTracker: () => ({
        onDidSendMessage({ event, command }) {
          // A stop may leave the same frame active, and the user may change a value.
          if (command === "stackTrace" || event === "invalidated") drawAll();
        },
      }),
    }),
  ];
}
