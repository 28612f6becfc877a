// Shows the server's own OpenAPI document.

import { $, h } from "./dom.js";

const spec = await (await fetch("openapi.json")).json();
const LIMITS = { minimum: "≥", exclusiveMinimum: ">", maximum: "≤", maxLength: "length ≤", maxItems: "items ≤" };

const prose = (text = "") => text.split("`").map((part, i) => (i % 2 ? h("code", {}, part) : part));
const joined = (parts, between) => parts.flatMap((part, i) => (i ? [between, part] : [part]));

function type(schema) {
  const name = schema.$ref?.split("/").at(-1);
  const choices = schema.anyOf ?? schema.oneOf;
  if (name) return h("a", { href: `#${name}`, onclick: () => (document.getElementById(name).open = true) }, name);
  if (choices) return joined(choices.map(type), " | ");
  if (schema.enum || "const" in schema) return (schema.enum ?? [schema.const]).join(" | ");
  if (schema.type === "array") return ["list of ", type(schema.items ?? {})];
  const limits = Object.entries(LIMITS).filter(([key]) => key in schema).map(([key, sign]) => `${sign} ${schema[key]}`);
  return [schema.format ?? schema.type ?? "any", limits.length > 0 && ` (${limits.join(", ")})`];
}

function field(name, schema, required, description = schema.description) {
  const fallback = JSON.stringify(schema.default ?? "");
  const note = required ? "Required. " : !['""', "[]", "{}"].includes(fallback) && fallback.length < 30 && `Default ${fallback}. `;
  return h("div", { class: "field" }, h("code", {}, name), h("span", {}, type(schema)), h("span", {}, note, prose(description)));
}

function operation(method, path, { summary, description, parameters = [], requestBody, responses }) {
  const content = (body) => Object.entries(body.content ?? {})[0] ?? ["", { schema: {} }];
  const answer = ([status, response]) => {
    const [medium, { schema }] = content(response);
    return field(status, schema, false, status === "200" ? medium : response.description);
  };
  const section = (title, rows) => rows.length > 0 && h("div", {}, h("h3", {}, title), rows);
  return h(
    "details",
    {},
    h("summary", {}, h("span", { class: `method ${method}` }, method), h("code", {}, path), " ", h("span", { class: "soft" }, summary)),
    h("p", {}, prose(description)),
    section("Parameters", parameters.map((p) => field(p.name, p.schema, p.required, p.description))),
    section("Body", requestBody ? [field("JSON", content(requestBody)[1].schema, true)] : []),
    section("Answers", Object.entries(responses).map(answer)),
  );
}

function model([name, { description, properties = {}, required = [] }]) {
  const fields = Object.entries(properties).map(([key, schema]) => field(key, schema, required.includes(key)));
  return h("details", { id: name }, h("summary", {}, h("code", {}, name)), description && h("p", {}, prose(description)), h("div", {}, fields));
}

const groups = {};
for (const [path, methods] of Object.entries(spec.paths)) {
  for (const [method, details] of Object.entries(methods)) (groups[details.tags[0]] ??= []).push(operation(method, path, details));
}
groups.Schemas = Object.entries(spec.components.schemas).map(model);
$("main").append(
  h("p", {}, prose(spec.info.description)),
  ...Object.entries(groups).map(([title, items]) => h("section", { class: "card" }, h("h2", {}, title), items)),
);
