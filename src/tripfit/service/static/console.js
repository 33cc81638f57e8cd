// The session lives in this page and goes whole with each request, so the service keeps nothing.
// Names and reasons come from the user's data: they are only ever set as textContent.
"use strict";

const MAX_STEPS = 200;
const byId = (id) => document.getElementById(id);
const calm = matchMedia("(prefers-reduced-motion: reduce)");

let steps = [];
let asked = 0;
const rows = new Map(); // item id → its element, kept so that it can be seen to move

function number(value) {
  return value.toLocaleString(undefined, { maximumFractionDigits: value < 10 ? 2 : 0 });
}

function span(low, high) {
  return low === high ? number(low) : `${number(low)} – ${number(high)}`;
}

async function call(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" } };
  // From the bare address, because fetch refuses one that has a password in it.
  const url = new URL(path, location.origin + location.pathname);
  const response = await fetch(url, body && { ...post, body: JSON.stringify(body) });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

function tell(text) {
  byId("notice").textContent = text ?? "";
  byId("notice").hidden = !text;
}

async function refresh() {
  const turn = ++asked;
  byId("list").ariaBusy = "true";
  try {
    const page = await call("console/list", {
      destination: byId("destination").value || null,
      user_id: byId("traveller").value.trim() || null,
      events: steps.map(({ action, item: { item_id, price, days } }) => ({ action, item_id, price, days })),
    });
    if (turn !== asked) return;
    tell(page.notice);
    showList(page.items);
    showBudget(page);
    showTrail();
  } catch (error) {
    tell(`The service did not answer: ${error.message}`);
  }
  if (turn === asked) byId("list").ariaBusy = "false";
}

function act(action, item) {
  steps = [...steps, { action, item }].slice(-MAX_STEPS);
  refresh();
}

function isChosen(item) {
  return steps.some((step) => step.item.item_id === item.item_id);
}

function showList(items) {
  const focused = document.activeElement;
  const tops = new Map([...byId("list").children].map((row) => [row, row.offsetTop]));
  byId("list").replaceChildren(...items.map(rowOf));
  focused.focus({ preventScroll: true });
  for (const [row, top] of tops) {
    if (row.isConnected && !calm.matches) {
      row.animate({ translate: [`0 ${top - row.offsetTop}px`, "0 0"] }, { duration: 450, easing: "ease-out" });
    }
  }
}

function rowOf(item) {
  const known = rows.has(item.item_id);
  const row = rows.get(item.item_id) ?? byId("row").content.firstElementChild.cloneNode(true);
  rows.set(item.item_id, row);
  const part = (name) => row.querySelector(`.${name}`);
  const name = item.name ?? item.item_id;
  const rise = known ? part("rank").textContent - item.rank : 0;

  row.classList.toggle("chosen", isChosen(item));
  part("rank").textContent = item.rank;
  part("move").textContent = rise ? `${rise > 0 ? "▲" : "▼"} ${Math.abs(rise)}` : "";
  part("move").className = `move ${rise > 0 ? "up" : "down"}`;
  part("name").textContent = name;
  part("reason").classList.toggle("changed", known && part("reason").textContent !== item.reason);
  part("reason").textContent = item.reason;
  part("price").textContent = item.price == null ? "" : number(item.price);
  part("days").textContent = item.days == null ? "" : `${number(item.days)} ${item.days === 1 ? "day" : "days"}`;
  part("pick").onclick = () => act("click", item);
  part("book").onclick = () => act("book", item);
  part("book").ariaLabel = `Book ${name}`;
  return row;
}

function showBudget({ budget, budget_on_arrival: before, items }) {
  byId("budget").hidden = budget.price == null;
  if (budget.price == null) return;
  byId("budget-price").textContent = span(budget.price_low, budget.price_high);
  byId("budget-days").textContent =
    budget.days == null ? "" : `${span(Math.round(budget.days_low), Math.round(budget.days_high))} days`;

  // A logarithmic scale that does not depend on the clicks, so that only the band moves.
  const priced = items.filter((item) => item.price > 0);
  const prices = [...priced.map((item) => item.price), before.price_low, before.price_high];
  const low = Math.min(...prices) / 1.5;
  const high = Math.max(...prices) * 1.5;
  const at = (price) => 100 * Math.min(1, Math.max(0, Math.log(price / low) / Math.log(high / low)));
  for (const [id, interval] of [["band", budget], ["band-before", before]]) {
    byId(id).style.left = `${at(interval.price_low)}%`;
    byId(id).style.right = `${100 - at(interval.price_high)}%`;
  }
  byId("ticks").replaceChildren(...priced.map((item) => {
    const dot = document.createElement("i");
    dot.style.left = `${at(item.price)}%`;
    dot.classList.toggle("chosen", isChosen(item));
    return dot;
  }));
  byId("scale-low").textContent = number(low);
  byId("scale-high").textContent = number(high);
}

function showTrail() {
  byId("idle").hidden = steps.length > 0;
  byId("reset").disabled = steps.length === 0;
  byId("trail").replaceChildren(...steps.toReversed().map(({ action, item }) => {
    const entry = document.createElement("li");
    entry.textContent = `${action === "book" ? "Booked" : "Clicked"} ${item.name ?? item.item_id}`;
    return entry;
  }));
}

function afresh() {
  rows.clear();
  refresh();
}

async function start() {
  const { destinations, simulated } = await call("console/destinations");
  byId("simulated").hidden = !simulated;
  byId("destination").append(...destinations.map((name) => new Option(name, name)), new Option("Anywhere", ""));
  byId("destination").onchange = afresh;
  byId("traveller").onchange = refresh;
  byId("choices").onsubmit = (event) => event.preventDefault();
  byId("reset").onclick = () => {
    steps = [];
    afresh();
  };
  await refresh();
}

start().catch((error) => tell(`The service did not answer: ${error.message}`));
