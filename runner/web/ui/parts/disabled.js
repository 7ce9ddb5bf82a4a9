// Stored chains and monitors with `disable` set. They are not loaded, so no other list has them.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { editButtons, enableButton } from "./actions.js";
import { empty, table, twoLines } from "./blocks.js";
import { badge } from "./status.js";

export async function loadDisabled(kind, search = "") {
  const fits = ({ id, name, description }) =>
    [id, name, description].join("\n").toLowerCase().includes(search.toLowerCase());
  const { stored } = await get("stored");
  return stored.filter((one) => one.kind === kind && one.document.disable && fits(one.document));
}

export function disabledTable(kind, disabled) {
  if (!disabled.length) return empty("passed", `No stored ${kind} is disabled`);
  const columns = [
    { label: "State", class: "snug", cell: () => badge("disabled") },
    {
      label: "Id",
      class: "clip grow",
      cell: ({ id, document }) => twoLines(id, document.description ?? document.name),
    },
    {
      label: "",
      class: "snug",
      cell: ({ id }) => h("div.actions", enableButton(id), editButtons(`${kind}s`, id, "bare")),
    },
  ];
  return table(columns, disabled, (one) => one.id);
}
