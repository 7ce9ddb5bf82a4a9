// @ts-check
// A form drawn from a chain's `parameters`. The daemon converts and checks what is typed.

import { h } from "../core/dom.js";
import { asText } from "../core/json.js";
import { field } from "./controls.js";

/**
 * @typedef {object} Schema
 * @property {string | string[]} [type]
 * @property {unknown[]} [enum]
 * @property {unknown} [default]
 * @property {string} [format]
 * @property {string} [title]
 * @property {string} [description]
 * @property {boolean} [secret]
 * @property {number} [minimum]
 * @property {number} [maximum]
 */
/** @typedef {{name: string, required: boolean, schema: Schema}} Parameter */
/** @typedef {{path: string, message: string}} Problem */
/** @typedef {{status?: number, message: string, problems?: Problem[]}} Refusal */

export class ParameterForm {
  #parameters;
  #prefix;
  /** @type {Problem[]} */
  #problems = [];

  /**
   * @param {Parameter[]} parameters
   * @param {string} prefix Keeps its fields apart from the others on the page.
   */
  constructor(parameters, prefix) {
    this.#parameters = parameters;
    this.#prefix = `${prefix}-`;
  }

  fields() {
    const fields = this.#parameters.map((parameter) => {
      const { name, required, schema } = parameter;
      return field(schema.title ?? name, {
        name: this.#prefix + name,
        required,
        hint: hintOf(schema),
        errors: this.#problems.filter(({ path }) => path === name).map(({ message }) => message),
        ...control(parameter),
      });
    });
    return fields.length > 0 && h("div.fields", fields);
  }

  /**
   * The values to send. An empty field is left out, so that its default applies.
   * @param {Record<string, unknown>} typed The submitted form's fields.
   */
  values(typed) {
    this.#problems = [];
    const given = this.#parameters.filter(({ name }) => typed[this.#prefix + name]);
    return Object.fromEntries(
      given.map(({ name, schema }) => {
        const [text, options] = [typed[this.#prefix + name], optionsOf(schema)];
        return [name, options ? options[Number(text)] : text];
      }),
    );
  }

  /**
   * Show a refusal at its fields. Returns false if it is about anything else.
   * @param {Refusal} refusal
   */
  takes({ problems = [] }) {
    const names = new Set(this.#parameters.map(({ name }) => name));
    this.#problems = problems.every(({ path }) => names.has(path)) ? problems : [];
    return this.#problems.length > 0;
  }
}

/** @param {Schema} schema */
function optionsOf(schema) {
  if (schema.secret) return undefined;
  return schema.enum ?? (schema.type === "boolean" ? [true, false] : undefined);
}

/** @param {Parameter} parameter */
function control({ required, schema }) {
  const usual = schema.default == null ? "" : asText(schema.default);
  const options = optionsOf(schema);
  if (options) {
    const unset = required ? "Choose…" : usual ? `Default: ${usual}` : "Default";
    const each = options.map((option, index) => [String(index), asText(option)]);
    return { tag: "select", options: [["", unset], ...each] };
  }
  if (schema.secret) return { type: "password", autocomplete: "new-password" };
  if (schema.type === "array" || schema.type === "object") {
    const placeholder = usual || (schema.type === "array" ? '["a", "b"]' : '{"key": "value"}');
    return { tag: "textarea", class: "code", rows: 3, span: true, placeholder };
  }
  return schema.format === "date" ? { type: "date" } : { placeholder: usual };
}

/** @param {Schema} schema */
function hintOf({ description, type, format, minimum, maximum, default: usual }) {
  const facts = [
    type === "integer" && "whole number",
    type === "number" && "number",
    minimum !== undefined && `at least ${minimum}`,
    maximum !== undefined && `at most ${maximum}`,
    format === "date" ? usual && `default: ${usual}` : format,
  ];
  return [description, facts.filter(Boolean).join(", ")].filter(Boolean).join(" · ");
}
