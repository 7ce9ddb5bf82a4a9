// The end of a run's log, followed live.
//
// Lines are appended by hand, not described anew, and only the latest are kept: a log may be
// 100 MB. The whole of it is a download.

import { events } from "../core/api.js";
import { build, h } from "../core/dom.js";
import { clock, longestId } from "../core/format.js";
import { sleep } from "../core/pacing.js";
import { path } from "../core/router.js";
import { redraw } from "../core/screen.js";
import { Lines, visibleText } from "./log-lines.js";

const TAIL_BYTES = 256 * 1024;
const MOST_LINES = 2000;
const FLUSH_MS = 100;
const RETRY_MS = 1500;

export class Log {
  element = build(
    h("div.log", {
      role: "log",
      "aria-label": "Output",
      "aria-live": "off",
      tabindex: 0,
      onscroll: () => this.#onScroll(),
    }),
  );
  /** Whether earlier output is left out. */
  isCut = false;
  isFollowing = true;
  hasEnded = false;

  #request;
  #namesProcesses;
  #stream = null;
  #lastId = null;
  #waiting = [];
  #waitingSize = 0;
  #isStale = false;
  #timer = null;
  #lines = new Lines();
  #rowOf = new WeakMap();
  #filter = "";
  #scrolledTo = 0;

  /** With no `process`, the output of all of them. */
  constructor(run, process) {
    this.process = process;
    this.#namesProcesses = !process && run.processes.length !== 1;
    this.element.style.setProperty("--id", longestId(run.processes));
    this.#request = [path`runs/${run.id}/log/stream`, { process, tail: TAIL_BYTES }];
  }

  get isEmpty() {
    return !this.element.firstChild && !this.#waiting.length;
  }

  /** Start reading, or go on from where it stopped, as when its run is resumed. */
  open() {
    if (this.#stream) return;
    this.#stream = new AbortController();
    this.#read(this.#stream.signal);
  }

  close() {
    this.#stream?.abort();
    this.#stream = null;
  }

  /** Show only the lines that hold this text. */
  filter(text) {
    this.#filter = text.toLowerCase();
    for (const row of this.element.children) this.#applyFilter(row);
  }

  goToEnd() {
    getSelection().removeAllRanges();
    this.#follow();
  }

  #follow() {
    this.isFollowing = true;
    this.#flush();
  }

  async #read(signal) {
    while (!signal.aborted) {
      try {
        await this.#readOneStream(signal);
      } catch (error) {
        if (error.status === 404) this.#end(); // pruned; the frame reports a lost connection
      }
      await sleep(RETRY_MS);
    }
  }

  async #readOneStream(signal) {
    const [where, query] = this.#request;
    for await (const { type, id, data } of events(where, { query, signal, lastId: this.#lastId })) {
      if (type === "skipped") this.isCut = true;
      if (type === "end") this.#end();
      if (type !== "output") continue;
      if (this.#lastId === null) this.#startOver();
      // Rather than fall ever further behind a torrent, ask for its tail again in a moment.
      const isBehind = this.#waitingSize - this.#waiting[0]?.text.length > 2 * TAIL_BYTES;
      this.#lastId = isBehind ? null : (id ?? this.#lastId);
      if (isBehind) return;
      this.#receive(data);
    }
  }

  /** A fresh tail has begun, which replaces all that came before. */
  #startOver() {
    this.#waiting = [];
    this.#waitingSize = 0;
    this.#isStale = true;
  }

  #end() {
    this.hasEnded = true;
    this.close();
    redraw();
  }

  #receive(chunk) {
    this.#waiting.push(chunk);
    this.#waitingSize += chunk.text.length;
    this.#timer ??= setTimeout(() => this.#flush(), FLUSH_MS);
  }

  #flush() {
    const { element } = this;
    const selection = getSelection();
    const isSelecting = !selection.isCollapsed && element.contains(selection.anchorNode);
    if (isSelecting && this.#waiting.length) this.isFollowing = false;
    this.#timer = null;
    // What somebody is reading stays as it is, until they go back to the end.
    if (this.isFollowing) {
      this.#append(this.#waiting.splice(0));
      element.scrollTop = element.scrollHeight;
      this.#scrolledTo = element.scrollTop;
    }
    redraw();
  }

  #append(chunks) {
    if (this.#isStale) {
      this.element.replaceChildren();
      this.#lines = new Lines();
    }
    const lines = [...new Set(chunks.flatMap((chunk) => [...this.#lines.add(chunk)]))];
    for (const line of lines.slice(-MOST_LINES)) this.#draw(line);
    const surplus = [...this.element.children].slice(0, -MOST_LINES);
    for (const row of surplus) row.remove();
    this.isCut ||= lines.length > MOST_LINES || surplus.length > 0;
    [this.#isStale, this.#waitingSize] = [false, 0];
  }

  #draw(line) {
    let row = this.#rowOf.get(line);
    if (!row?.isConnected) {
      // The style sheet shows these, which keeps them out of copied text.
      const margin = {
        "data-at": clock(line.at),
        "data-process": this.#namesProcesses && line.process,
      };
      row = build(h("div", { class: line.stream, ...margin }, h("span")));
      this.#rowOf.set(line, row);
      this.element.append(row);
    }
    row.firstChild.textContent = visibleText(line);
    this.#applyFilter(row);
  }

  #applyFilter(row) {
    row.hidden = this.#filter !== "" && !row.textContent.toLowerCase().includes(this.#filter);
  }

  #onScroll() {
    const { scrollTop, scrollHeight, clientHeight } = this.element;
    const isAtEnd = scrollHeight - scrollTop - clientHeight < 24;
    const wentUp = scrollTop < this.#scrolledTo;
    this.#scrolledTo = scrollTop;
    if (isAtEnd && !this.isFollowing) this.#follow();
    else if (!isAtEnd && wentUp && this.isFollowing) {
      this.isFollowing = false;
      redraw();
    }
  }
}
