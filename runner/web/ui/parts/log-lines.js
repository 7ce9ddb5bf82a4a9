// Turns chunks of output into lines, as a terminal would show them.

/** A longer line is broken, so that output with no line breaks stays cheap to draw. */
const MOST_CHARACTERS = 2000;
const ESCAPE_SEQUENCE = /\x1b(?:\[[0-?]*[ -/]*[@-~]?|\][^\x07\x1b]*(?:\x07|\x1b\\)?|\(.)?/g;

export class Lines {
  /** The last line of each attempt's stream, while it has no line break. */
  #unfinished = new Map();

  /** Yields each line that the chunk begins or goes on with: `{process, stream, at, raw}`. */
  *add({ text, process, attempt, stream, at }) {
    const source = `${attempt} ${stream}`;
    for (let start = 0; start < text.length;) {
      const line = this.#unfinished.get(source) ?? { process, stream, at, raw: "" };
      const piece = text.slice(start, start + MOST_CHARACTERS - line.raw.length);
      const end = piece.indexOf("\n");
      line.raw = afterLastReturn(line.raw + (end < 0 ? piece : piece.slice(0, end)));
      start += end < 0 ? piece.length : end + 1;
      if (end < 0 && line.raw.length < MOST_CHARACTERS) this.#unfinished.set(source, line);
      else this.#unfinished.delete(source);
      yield line;
    }
  }
}

export const visibleText = (line) => line.raw.replace(ESCAPE_SEQUENCE, "").replace(/\r$/, "");

// A progress bar redraws itself after a carriage return.
function afterLastReturn(raw) {
  const single = raw.replace(/\r+/g, "\r");
  return single.slice(single.lastIndexOf("\r", single.length - 2) + 1);
}
