// The simple forms for a chain and a monitor. A form edits a few places of a document, and
// leaves the rest as it is.
//
// A field has the `keys` of its place. It may have `applies`, to say when it is offered, and `show`
// and `read`, to turn a value into text and back. What `read` cannot make sense of it passes on,
// for the daemon to refuse with a reason. `check` refuses what the daemon would take, but not as
// it was meant.

import { asText, parseJson, pathOf } from "../core/json.js";
import { session } from "../core/session.js";

const CRON_HINT = "Minute, hour, day, month and weekday; or @daily, @hourly…";
const METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

const wholeNumber = (text) => (/^\s*\d+\s*$/.test(text) ? Number(text) : text);

const needsUnit = (text) =>
  /^[\d\s.,]+$/.test(text) && `Add a unit, such as ${text.trim()} s or ${text.trim()} min.`;
const needsUrl = (text) =>
  !/^\s*(https?:\/\/|@\w+\(|\*\*\*)/i.test(text) &&
  "This must be a URL that starts with https:// or http://. For mail, name a notifier in the JSON.";

const NAMING = [
  {
    label: "Id",
    keys: ["id"],
    class: "code",
    required: true,
    hint: "Used in links and commands. It cannot be changed later.",
  },
  { label: "Name", keys: ["name"] },
  { label: "Description", keys: ["description"], span: true },
];

const COMMAND = {
  label: "Command",
  tag: "textarea",
  rows: 3,
  class: "code",
  span: true,
  required: true,
  placeholder: "./backup.sh --full",
  hint: "Run by /bin/sh.",
};

export const FORMS = {
  chain: {
    about: "One command on a schedule fits the form. For anything more, write the JSON.",
    blank: () => ({ id: "", processes: [{ id: "run", exec: { id: "shell", command: "" } }] }),
    fits: ({ triggers = [], processes }) =>
      Array.isArray(triggers) &&
      triggers.length <= 1 &&
      triggers.every((trigger) => typeof trigger?.schedule_interval === "string") &&
      processes?.length === 1 &&
      (typeof processes[0]?.run === "string" ||
        (processes[0]?.exec?.id === "shell" && typeof processes[0].exec.command === "string")),
    fields: [
      ...NAMING,
      {
        ...COMMAND,
        keys: ["processes", 0, "exec", "command"],
        applies: ({ processes }) => processes[0].run === undefined,
      },
      {
        ...COMMAND,
        keys: ["processes", 0, "run"],
        applies: ({ processes }) => processes[0].run !== undefined,
      },
      {
        label: "Schedule",
        keys: ["triggers"],
        class: "code",
        placeholder: "0 3 * * *",
        hint: `${CRON_HINT} Empty: only by hand.`,
        show: (triggers) => triggers[0]?.schedule_interval ?? "",
        read: (text, triggers) => [{ id: "schedule", ...triggers?.[0], schedule_interval: text }],
      },
      {
        label: "Time zone",
        keys: ["timezone"],
        placeholder: "Europe/Madrid",
        hint: "Empty: the daemon's.",
      },
      {
        label: "Timeout",
        keys: ["processes", 0, "timeout"],
        placeholder: "30 min",
        hint: "For each attempt. Empty: none.",
        check: needsUnit,
        show: (timeout) => asText(timeout.delay ?? timeout),
        read: (text, timeout) =>
          timeout?.delay === undefined ? text : { ...timeout, delay: text },
      },
      {
        label: "Retries",
        keys: ["processes", 0, "retries"],
        inputmode: "numeric",
        placeholder: "0",
        read: wholeNumber,
      },
      {
        label: "Worker group",
        keys: ["worker_group"],
        placeholder: "default",
        applies: () => session.instance?.cluster,
      },
    ],
  },
  monitor: {
    about: "A request on a schedule. For headers, a body or a notifier, write the JSON.",
    blank: () => ({ id: "", endpoint: "", schedule: "* * * * *" }),
    fits: () => true,
    fields: [
      ...NAMING,
      {
        label: "Endpoint",
        keys: ["endpoint"],
        class: "code",
        span: true,
        required: true,
        placeholder: "https://example.com/health",
      },
      { label: "Schedule", keys: ["schedule"], class: "code", hint: CRON_HINT },
      {
        label: "Method",
        keys: ["method"],
        tag: "select",
        options: [["", "Default"], ...METHODS.map((method) => [method, method])],
        show: (method) => asText(method).toUpperCase(),
      },
      {
        label: "Success statuses",
        keys: ["success_statuses"],
        placeholder: "200, 204",
        hint: "Empty: any from 200 to 299.",
        show: (statuses) => [statuses].flat().join(", "),
        read: (text) =>
          text
            .split(/[\s,]+/)
            .filter(Boolean)
            .map(wholeNumber),
      },
      { label: "The body must contain", keys: ["contains"] },
      { label: "Timeout", keys: ["timeout"], placeholder: "10 s", check: needsUnit },
      {
        label: "Retries",
        keys: ["retries"],
        inputmode: "numeric",
        placeholder: "0",
        read: wholeNumber,
      },
      {
        label: "Alert address",
        keys: ["alert"],
        class: "code",
        span: true,
        placeholder: "https://example.com/alerts",
        check: needsUrl,
        hint: "Called once when it goes down, and once when it is up again.",
        applies: ({ alert }) => !alert || typeof alert.endpoint === "string",
        show: (alert) => alert.endpoint,
        read: (text, alert) => ({ ...alert, endpoint: text }),
      },
    ],
  },
};

const valueAt = (document, keys) => keys.reduce((node, key) => node?.[key], document);

export function textOf(document, { keys, show = asText }) {
  const value = valueAt(document, keys);
  return value == null ? "" : show(value);
}

/** `{path, message}` for each typed text that its field's `check` refuses. */
export function typingProblems(document, typed) {
  return [...typed].flatMap(([{ keys, check }, text]) => {
    const message = text.trim() && check?.(text);
    return message ? [{ path: pathOf(document, keys), message }] : [];
  });
}

/** A copy of the document with what was typed, a Map from field to text. Empty text removes a key. */
export function withTyped(document, typed) {
  const copy = parseJson(JSON.stringify(document));
  for (const [{ keys, read, required }, text] of typed) {
    const [parent, key] = [valueAt(copy, keys.slice(0, -1)), keys.at(-1)];
    if (text.trim() === "" && !required) delete parent[key];
    else parent[key] = read ? read(text, parent[key]) : text;
  }
  return copy;
}
