// Asking the daemon often enough to be live, and seldom enough not to load it.

const LEAST_REST_MS = 500;
const MOST_REST_MS = 4000;
const REST_PER_WORK = 4;

/** Runs `work` one call at a time. Requests that come meanwhile are answered by one more call. */
export class Paced {
  #work;
  #timer = null;
  #isBusy = false;
  #restUntil = 0;
  /** null, "soon" or "now" */
  #wanted = null;

  constructor(work) {
    this.#work = work;
  }

  /** For what the user did. */
  now() {
    this.#wanted = "now";
    this.#schedule();
  }

  /** For what the daemon did: the longer the work takes, the longer the rest after it. */
  soon() {
    if (this.#wanted) return;
    this.#wanted = "soon";
    this.#schedule();
  }

  #schedule() {
    if (this.#isBusy || !this.#wanted) return;
    clearTimeout(this.#timer);
    const wait = this.#wanted === "now" ? 0 : this.#restUntil - performance.now();
    this.#timer = setTimeout(() => this.#run(), wait);
  }

  async #run() {
    const started = performance.now();
    [this.#isBusy, this.#wanted] = [true, null];
    try {
      await this.#work();
    } finally {
      const ended = performance.now();
      const rest = Math.max(LEAST_REST_MS, REST_PER_WORK * (ended - started));
      this.#restUntil = ended + Math.min(MOST_REST_MS, rest);
      this.#isBusy = false;
      this.#schedule();
    }
  }
}

export const sleep = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));
