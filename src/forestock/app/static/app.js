// Forms are sent in the background, so that a refusal is shown in place and loses nothing that was typed.
const who = document.getElementById("who");  // there is none where people log in
if (who) {
  who.value = localStorage.getItem("name") ?? "";
  who.addEventListener("input", () => {
    localStorage.setItem("name", who.value);
    who.setCustomValidity("");
  });
  who.addEventListener("change", () => unsaved().forEach(saveField));
}

// Only HTML that our own templates rendered, and so escaped, is put into the page.
const rendered = html => document.createRange().createContextualFragment(html);

const toast = document.getElementById("toast");
const clashes = document.getElementById("clashes");
toast.textContent = sessionStorage.getItem("said") ?? "";
sessionStorage.removeItem("said");

// Someone else's value stands beside the planner's own until they choose, however often the page loads anew.
const clashKey = `clashes ${location.pathname}`;
const keepClashes = () => sessionStorage.setItem(clashKey, clashes.innerHTML);
clashes.append(rendered(sessionStorage.getItem(clashKey) ?? ""));

function showClashes(html) {
  clashes.append(rendered(html));
  keepClashes();
  clashes.scrollIntoView({block: "nearest"});
}

function dropClash(within) {
  within.closest("[data-clash]")?.remove();
  keepClashes();
}

// It is large, so only a page that draws a chart asks for it.
let plotly;
function fetchPlotly() {
  return plotly ??= new Promise(onload => {
    document.head.append(Object.assign(document.createElement("script"), {src: "/static/plotly.min.js", onload}));
  });
}

function notice(text) {
  const box = Object.assign(document.createElement("div"), {className: "notice bad", role: "alert"});
  box.textContent = text;
  return box;
}

function complain(form, box) {
  const place = form.querySelector("[data-errors]") ?? form.closest("table, .drops") ?? form;
  place.classList.contains("bottom") ? place.prepend(box) : place.after(box);
  box.dataset.refusal = "";
  box.scrollIntoView({block: "nearest"});
}

// The answer if it is good. Otherwise the reason is shown beside the form, and `again` is given any reply to it.
async function ask(form, address, options = {}, again = null) {
  document.querySelectorAll("[data-refusal]").forEach(box => box.remove());
  try {
    const answer = await fetch(address, {...options, headers: {"x-fetch": "yes"}});
    if (answer.ok) return answer;
    const ours = answer.headers.get("content-type") === "application/json";
    const box = ours ? rendered((await answer.json()).error).firstElementChild : notice(await answer.text());
    for (const button of box.querySelectorAll("[data-answer]")) {
      button.addEventListener("click", () => again({answer: button.dataset.answer, told: button.dataset.told}));
    }
    complain(form, box);
  } catch {
    complain(form, notice(document.body.dataset.offline));
  }
}

async function whileBusy(form, work) {
  if (form.ariaBusy === "true") return;
  form.ariaBusy = "true";
  await work().finally(() => { form.ariaBusy = "false"; });
}

// The fields with the planner's name, or null if it is needed and missing.
function signed(form, fields) {
  if (!who || form.dataset.into) return fields;
  fields.set("name", who.value);
  if (!("signed" in form.dataset)) return fields;
  who.setCustomValidity(who.value.trim() ? "" : who.dataset.missing);
  return who.reportValidity() ? fields : null;
}

const fieldsOf = (form, button) => signed(form, new URLSearchParams(new FormData(form, button)));

let isLeaving = false;
async function finish(answer, form) {
  if (!answer) return;
  const result = await answer.json(), {said, go} = result;
  dropClash(form);
  if (result.clashes) showClashes(result.clashes);
  sessionStorage.setItem("said", said);
  isLeaving = true;
  if (go && new URL(go, location).pathname !== location.pathname) return location.assign(go);
  if (go) history.replaceState(null, "", go);
  location.reload();
}

async function fill(place, answer) {
  if (!answer) return;
  place.replaceChildren(rendered(await answer.text()));
  await draw(place);
}

function send(form, button, reply = {}) {
  return whileBusy(form, async () => {
    await saving;
    const address = button?.getAttribute("formaction") ?? form.getAttribute("action"), fields = fieldsOf(form, button);
    if (!fields) return;
    if (form.dataset.into) return fill(document.getElementById(form.dataset.into), await ask(form, `${address}?${fields}`));
    Object.entries(reply).forEach(([name, value]) => fields.set(name, value));
    await finish(await ask(form, address, {method: "POST", body: fields}, reply => send(form, button, reply)), form);
  });
}

document.addEventListener("submit", event => {
  const form = event.target, button = event.submitter;
  event.preventDefault();
  if (form.method !== "post" && !form.dataset.into) return afterSaving(() => form.submit());
  if (!button?.dataset.confirm || confirm(button.dataset.confirm)) send(form, button);
});

// Quantities and settings are saved as they are left, one after another. Each has a hidden field with its saved value.
const SAVED_AS_LEFT = ".quantity[name^=quantity], #settings :is(input:not([type=hidden]), select)";
const keyOf = field => field.name.replace(/^quantity\./, "");
const named = (form, name) => form.querySelector(`[name="${name}"]`);
const isUnsaved = field => field.value.trim() !== named(field.form, `was.${keyOf(field)}`).value;
const unsaved = () => [...document.querySelectorAll(SAVED_AS_LEFT)].filter(isUnsaved);
let saving = Promise.resolve();

function saveField(field, reply = {}) {
  return saving = saving.then(async () => {
    if (!isUnsaved(field)) return;
    const form = field.form, key = keyOf(field), typed = field.value, isQuantity = field.matches(".quantity");
    const own = [...new FormData(form)].filter(([name]) => name === "run" || name === key || name.endsWith(`.${key}`));
    const fields = signed(form, new URLSearchParams([...own, ...(reply.answer ? Object.entries(reply) : [])]));
    field.ariaInvalid = "true";
    if (!fields) return;
    const address = isQuantity ? "/orders/edit" : form.getAttribute("action");
    const answer = await ask(form, address, {method: "POST", body: fields}, reply => saveField(field, reply));
    if (!answer) return;
    const result = await answer.json();
    field.ariaInvalid = null;
    for (const [name, value] of Object.entries(result.fields)) {
      if (name !== field.name || field.value === typed) named(form, name).value = value;  // typing may have gone on
    }
    for (const part of rendered(`<template>${result.parts ?? ""}</template>`).firstChild.content.querySelectorAll("[data-live]")) {
      document.getElementById(part.id)?.replaceWith(part);
    }
    if (result.clashes) showClashes(result.clashes);
    const why = field.closest("tr")?.querySelector("[aria-expanded=true]");
    if (why) showLine(why);
  });
}

// A link is followed once all is saved. If something could not be, the page stays, with the reason on it.
async function afterSaving(leave) {
  await saving;
  if (!unsaved().length || confirm(document.body.dataset.unsaved)) {
    isLeaving = true;
    leave();
  }
}
addEventListener("beforeunload", event => { if (!isLeaving && unsaved().length) event.preventDefault(); });

for (const form of document.querySelectorAll("[data-upload]")) {
  const input = form.querySelector("[type=file]");
  input.addEventListener("change", async () => {
    const [file] = input.files, fields = fieldsOf(form);
    input.value = "";
    if (!file || !fields) return;
    if (file.size > form.dataset.limit) return complain(form, notice(form.dataset.large));
    fields.set("file", file.name);
    const address = `${form.getAttribute("action")}?${fields}`;
    await whileBusy(form, async () => finish(await ask(form, address, {method: "POST", body: file}), form));
  });
}

// A page that waits for work shows its progress, and loads anew at the end.
// That would lose typing, a form's answer or a click on a link, so a page in use offers a button instead.
let inUse = false;
let reloadingFor = null;  // the box whose work has ended, while the new page is on its way

function keepPage() {
  inUse = true;
  if (!reloadingFor) return;
  window.stop();
  reloadingFor.classList.add("finished");
  reloadingFor = null;
}
// In the capture phase, so that stopping comes before the form is sent, and does not stop that too.
document.querySelector("main").addEventListener("input", keepPage, {capture: true});
document.addEventListener("submit", keepPage, {capture: true});
addEventListener("beforeunload", () => { inUse = true; });

function workEnded(box) {
  if (inUse) return box.classList.add("finished");
  reloadingFor = box;
  location.reload();
}

for (const box of document.querySelectorAll("[data-task]")) {
  (async function watch() {
    const status = await fetch(`/progress?task=${box.dataset.task}`).then(answer => answer.json(), () => null);
    if (!status) return box.replaceWith(notice(document.body.dataset.offline));
    if (status.state !== "working") return workEnded(box);
    box.firstElementChild.textContent = status.doing;
    box.querySelector("progress").value = status.done;
    setTimeout(watch, 500);
  })();
}

async function showLine(button) {
  const row = button.closest("tr"), answer = await ask(button.form, button.dataset.line);
  if (row.nextElementSibling?.className === "detail") await fill(row.nextElementSibling.firstElementChild, answer);
}

function toggleLine(button) {
  const row = button.closest("tr");
  button.ariaExpanded = String(button.ariaExpanded !== "true");
  if (button.ariaExpanded === "false") return row.nextElementSibling.remove();
  const detail = Object.assign(document.createElement("tr"), {className: "detail"});
  detail.insertCell().colSpan = 10;
  row.after(detail);
  showLine(button);
}
addEventListener("load", () => document.querySelectorAll("[data-open]").forEach(toggleLine));

// Beside what is approved for today, a further line waits for approval.
function addMore(button) {
  const form = button.form, fields = signed(form, new URLSearchParams(button.dataset.more));
  if (fields) whileBusy(form, async () => finish(await ask(form, "/orders/edit", {method: "POST", body: fields}), form));
}

// A refusal goes once its cause is being mended.
document.addEventListener("input", event => {
  if (event.target !== who) document.querySelectorAll("[data-refusal]").forEach(box => box.remove());
});

document.addEventListener("click", event => {
  const {dataset} = event.target;
  if (dataset.line) toggleLine(event.target);
  if ("reload" in dataset) afterSaving(() => location.reload());
  if ("print" in dataset) print();
  if ("dismiss" in dataset) dropClash(event.target);
  if (dataset.more) addMore(event.target);
  const link = event.target.closest("a[href]:not([download], [data-focus])");
  if (link && unsaved().length && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    afterSaving(() => location.assign(link.href));
  }
  if ("all" in dataset) event.target.form.querySelectorAll("[name^=pick]").forEach(box => { box.checked = event.target.checked; });
  // A link to a field of this page opens the part that it is in.
  if ("focus" in dataset && event.target.pathname === location.pathname) {
    event.preventDefault();
    const target = document.querySelector(event.target.hash);
    target?.closest("details")?.setAttribute("open", "");
    (target?.querySelector("input:not([type=hidden])") ?? target)?.focus();
  }
  if (dataset.span) {
    const place = document.querySelector("#fan .chart");
    document.querySelectorAll("[data-span]").forEach(button => { button.ariaPressed = String(button === event.target); });
    Plotly.relayout(place, JSON.parse(place.querySelector("script").textContent).spans[dataset.span]);
  }
});

document.addEventListener("change", event => {
  // What a file would do is shown anew for each choice of how to read it.
  if (event.target.form?.id === "reading") return event.target.form.requestSubmit();
  const tick = event.target.matches(".quantity") && event.target.closest("tr").querySelector("[name^=pick]");
  if (tick) tick.checked = true;
  if (event.target.matches(SAVED_AS_LEFT)) saveField(event.target);
});

document.addEventListener("keydown", event => {
  if (event.key === "/" && !event.target.matches("input, select") && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    document.getElementById("search")?.focus();
  }
  // Up, down and Enter move between quantities, as in a spreadsheet. Enter never presses a button of the form.
  if (event.key === "Enter" && event.target.matches("td input, th input")) event.preventDefault();
  if (event.target.matches(".quantity") && ["ArrowUp", "ArrowDown", "Enter"].includes(event.key)) {
    event.preventDefault();
    if (event.target.matches(SAVED_AS_LEFT)) saveField(event.target);
    const all = [...document.querySelectorAll(".quantity")];
    const next = all[all.indexOf(event.target) + (event.key === "ArrowUp" ? -1 : 1)];
    next?.focus();
    next?.select();
  }
});
