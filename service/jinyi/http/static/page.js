import { phrase, switchLanguage, translate } from "./language.js";

const $ = (id) => document.getElementById(id);

// `append` makes text nodes of strings, so nothing here is ever parsed as markup.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function label(name, tag = "span", className = "") {
  const node = element(tag, { className }, phrase(name));
  node.dataset.text = name;
  return node;
}

function facts(values) {
  const items = Object.entries(values).map(([name, value]) =>
    element("span", {}, label(name), ` ${value} `),
  );
  return element("p", { className: "note facts" }, ...items);
}

// Rounded down, so that a score never appears to reach a threshold, or 1, that it missed.
const figure = (score) => score.toFixed(9).slice(0, 5);

// Paths are relative, so that the page also works under a proxy's prefix.
async function call(method, path, body) {
  const headers = new Headers();
  if ($("key").value) {
    // A header holds bytes, and the service compares the key's UTF-8.
    const bytes = new TextEncoder().encode($("key").value);
    headers.set("Authorization", `Bearer ${String.fromCharCode(...bytes)}`);
  }
  if (body && !(body instanceof FormData)) {
    headers.set("Content-Type", "application/json");
    body = JSON.stringify(body);
  }
  const response = await fetch(path, { method, headers, body }).catch(() => {
    throw new Error(phrase("unreachable"));
  });
  if (response.ok) return response.json();
  if (response.status === 401) {
    $("unlock").hidden = false;
    $("key").focus();
    throw new Error(phrase("badKey"));
  }
  // A proxy's own error is not JSON.
  const reply = await response.json().catch(() => null);
  throw new Error(reply?.error?.message ?? `HTTP ${response.status} ${response.statusText}`);
}

// One request a form at a time. `action` gives the nodes of the result, or throws its error.
function onSubmit(form, action) {
  const [button, error, result] = ["button", ".error", ".result"].map((s) => form.querySelector(s));
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (button.ariaDisabled === "true") return;
    // A button that is `disabled` would lose the keyboard's focus.
    button.ariaDisabled = "true";
    error.textContent = "";
    try {
      const nodes = await action();
      result?.replaceChildren(...nodes);
    } catch (failure) {
      result?.replaceChildren();
      error.textContent = failure.message;
    } finally {
      button.ariaDisabled = "false";
    }
  });
}

// Each word of `others` accounts for one occurrence, so a repeated word is a difference too.
function wordList(words, others) {
  const left = new Map();
  for (const word of others) left.set(word, (left.get(word) ?? 0) + 1);
  const items = words.map((word) => {
    const shared = left.get(word) > 0;
    if (shared) left.set(word, left.get(word) - 1);
    return element("li", {}, element(shared ? "span" : "mark", {}, word));
  });
  return element("ol", { className: "words", lang: "zh-CN" }, ...items);
}

async function compare() {
  const [text1, text2] = [$("text1").value, $("text2").value];
  const reply = await call("POST", "similarity", { text1, text2 });
  const [first, second] = await Promise.all(
    [text1, text2].map((text) => call("POST", "segment", { text })),
  );
  const lists = [wordList(first.words, second.words), wordList(second.words, first.words)];
  const verdict = reply.similar ? "similar" : "different";
  const score = element("b", {}, figure(reply.score));
  return [
    element(
      "p",
      { className: "headline" },
      label(verdict, "strong", `verdict ${verdict}`),
      element("span", {}, label("score", "span", "note"), " ", score),
    ),
    element("meter", { className: verdict, value: reply.score, ariaHidden: "true" }),
    facts({ threshold: reply.threshold, model: reply.model }),
    reply.truncated ? label("truncated", "p", "warning") : "",
    label(lists.some((list) => list.querySelector("mark")) ? "words" : "sameWords", "h3"),
    ...lists,
  ];
}

const faqPath = (name) => `faqs/${encodeURIComponent(name)}`;

async function listFaqs(chosen = $("faq").value) {
  const names = (await call("GET", "faqs")).faqs.map((faq) => faq.name);
  $("faq").replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
  $("asking").hidden = names.length === 0;
  return names;
}

async function upload() {
  const name = $("name").value.trim();
  // These would address another route: `shop/` is redirected to `shop`, and would replace it.
  if (/^\.{0,2}$|\//.test(name)) throw new Error(phrase("badName"));
  // Asked afresh: someone else may have made this FAQ since the page was loaded.
  const exists = (await listFaqs()).includes(name);
  if (exists && !confirm(`${name}\n\n${phrase("replace")}`)) return [];
  const form = new FormData();
  form.append("file", $("file").files[0]);
  const summary = await call("PUT", faqPath(name), form);
  await listFaqs(summary.name);
  $("matches").replaceChildren();
  $("query").focus();
  return [facts({ saved: summary.name, entries: summary.entries, phrasings: summary.phrasings })];
}

async function ask() {
  const path = `${faqPath($("faq").value)}/match`;
  const body = { query: $("query").value, top_k: 3 };
  const { decision, matches, truncated } = await call("POST", path, body);
  const items = matches.map((match) =>
    element(
      "li",
      {},
      element("strong", {}, match.question),
      element("span", { className: "note" }, figure(match.score)),
      element("p", {}, match.answer),
    ),
  );
  return [
    element("p", { className: "headline" }, label(decision, "strong", `verdict ${decision}`)),
    truncated ? label("truncated", "p", "warning") : "",
    label("closest", "h3"),
    element("ol", { className: "entries", lang: "zh-CN" }, ...items),
  ];
}

// With a wrong or missing key this throws. Any other refusal concerns only the FAQs.
async function connect() {
  try {
    $("uploading").open = (await listFaqs()).length === 0;
  } catch (failure) {
    if (!$("unlock").hidden) throw failure;
    $("ask").querySelector(".error").textContent = failure.message;
  }
}

function unlock() {
  for (const error of document.querySelectorAll(".error")) error.textContent = "";
  $("unlock").hidden = true;
  $("text1").focus();
  return connect();
}

translate();
$("language").addEventListener("click", switchLanguage);
$("faq").addEventListener("change", () => $("matches").replaceChildren());
$("file").addEventListener("change", () => {
  $("name").value ||= $("file").files[0]?.name.split(".")[0] ?? "";
});
onSubmit($("compare"), compare);
onSubmit($("upload"), upload);
onSubmit($("ask"), ask);
onSubmit($("unlock"), unlock);
// A first visit without a key is no error: the form that appears explains itself.
connect().catch(() => {});
