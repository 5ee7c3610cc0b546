// Whatever comes from the cluster enters the page through el(), as text and never as markup.
"use strict";

const PAUSE = 1000; // milliseconds between one answer and the next question
const PATIENCE = 12000; // above the longest survey
const HISTORY = 120; // seconds that a chart shows

const source = location.origin + location.pathname.replace(/\/?$/, "/status.json");
const $ = (selector) => document.querySelector(selector);
const count = (n) => n.toLocaleString("en");
const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

function el(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

// fill leaves alone what has not changed, so that an operator can select a command and copy it.
function fill(parent, ...children) {
  children.forEach((child, i) => {
    const fresh = typeof child === "string" ? new Text(child) : child;
    const old = parent.childNodes[i];
    if (!old) parent.append(fresh);
    else if (!old.isEqualNode(fresh)) old.replaceWith(fresh);
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

function bytes(n) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(n || 1) / 10), units.length - 1);
  return `${count(Number((n / 1024 ** power).toFixed(1)))} ${units[power]}`;
}

function age(seconds) {
  if (seconds < 120) return `${Math.max(0, Math.round(seconds))} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

// A problem reads "what is wrong; the way out". A semicolon or a backquote within quotes is part of a name.
function problem(text) {
  const parts = text.split(/("(?:[^"\\]|\\.)*"|`[^`]*`|; )/);
  const cut = parts.includes("; ") ? parts.indexOf("; ") : parts.length;
  const words = (some) => some.map((part, i) =>
    i % 2 && part.startsWith("`") ? el("code", "", part.slice(1, -1)) : i ? part : capital(part));
  return el("li", "", el("b", "", ...words(parts.slice(0, cut))), ...words(parts.slice(cut + 1)));
}

function showVerdict(tone, headline, summary, problems) {
  $("#verdict").className = `card ${tone}`;
  fill($("#headline"), headline);
  fill($("#summary"), summary);
  fill($("#problems"), ...problems.map(problem));
  document.title = `${headline} · raftonce`;
}

function judge(o) {
  const voters = o.members.filter((m) => m.voter);
  const answering = voters.filter((m) => m.status).length;
  const asked = o.members.some((m) => m.status || m.error); // an attached node cannot ask
  const votes = asked ? ` ${answering} of ${plural(voters.length, "voter")} ${answering === 1 ? "answers" : "answer"}.` : "";
  const all = [...o.problems, ...(o.warnings ?? [])];
  if (!o.leader) {
    const headline = asked && 2 * answering <= voters.length ? "No quorum" : "No leader";
    showVerdict("bad", headline, `Commands wait.${votes}`, all);
  } else if (o.problems.length) {
    showVerdict("warn", plural(o.problems.length, "problem"), `${o.leader} leads.${votes}`, all);
  } else {
    showVerdict("good", "Healthy", `${o.leader} leads.${votes}`, all);
  }
}

function healthOf({ status, error }) {
  if (error) return ["bad", "no answer"];
  if (!status) return ["", "not asked"];
  if (status.diverged_at) return ["bad", "diverged"];
  return status.not_ready ? ["warn", "not ready"] : ["good", "ready"];
}

function member(m, own) {
  const [tone, health] = healthOf(m);
  const number = (label, n) => {
    const cell = el("td", "number", ...(m.status ? [count(n)] : []));
    cell.dataset.label = label;
    return cell;
  };
  return el("tr", "",
    el("td", "name", el("bdi", "", m.id), m.id === own ? el("span", "dim", "this node") : ""),
    el("td", m.role === "leader" ? "role leader" : "role", m.role),
    el("td", `health ${tone}`, health),
    el("td", "address", m.addr),
    number("behind", m.lag), number("term", m.status?.term), number("version", m.status?.service_version));
}

// samples has the cluster's counts, oldest first. They are replicated, so any member's will do.
const samples = [];

function showRates(o) {
  const at = Date.parse(o.time) / 1000;
  if (at < samples.at(-1)?.at) samples.length = 0; // the node's clock has gone back
  if (at !== samples.at(-1)?.at) samples.push({ at, commands: o.state.commands, duplicates: o.state.duplicates ?? 0 });
  while (samples.length > 2 && samples[1].at < at - HISTORY) samples.shift();
  for (const name of ["commands", "duplicates"]) {
    const rates = samples.slice(1).map((s, i) => ({ at: s.at, rate: Math.max(0, s[name] - samples[i][name]) / (s.at - samples[i].at) }));
    const now = rates.at(-1)?.rate;
    fill($(`#${name} strong`), now === undefined ? "–" : count(Number(now.toFixed(now < 10 ? 1 : 0))));
    fill($(`#${name} span`), `${count(samples.at(-1)[name])} in all`);
    const top = Math.max(1, ...rates.map((r) => r.rate));
    const span = Math.max(10, at - (rates[0]?.at ?? at));
    const points = rates.map((r) => [120 * (1 - (at - r.at) / span), 31 - (29 * r.rate) / top]);
    $(`#${name} polyline`).setAttribute("points", points.join(" "));
    $(`#${name} polygon`).setAttribute("points", points.length ? `${points[0][0]},32 ${points.join(" ")} 120,32` : "");
  }
}

function table({ name, used, limit }) {
  const amount = name.endsWith("bytes") ? bytes : count;
  const bounded = limit > 0 && limit < 2 ** 50;
  const share = bounded ? Math.min(1, used / limit) : 0;
  const level = el("div", share >= 1 ? "bad" : share >= 0.8 ? "warn" : "good");
  level.style.width = used && bounded ? `max(3px, ${100 * share}%)` : "0";
  return el("div", "", capital(name), el("span", "dim", amount(used) + (bounded ? ` of ${amount(limit)}` : "")), el("div", "bar", level));
}

function showLanes(s) {
  const fact = (name, value, tone = "") => el("div", "", el("dt", "", name), el("dd", tone, value));
  fill($("#lanes"),
    fact("Effects waiting", count(s.effects)),
    fact("Oldest has waited", s.oldest_effect ? age((Date.parse(s.clock) - Date.parse(s.oldest_effect)) / 1000) : "–"),
    fact("Lanes in use", count(s.lanes ?? 0)),
    fact("Lanes stuck", count(s.stuck_lanes ?? 0), s.stuck_lanes ? "warn" : ""),
    ...(s.stuck_turn ? [fact("Stuck longest", s.stuck_turn.lane, "warn")] : []));
}

function showLinks(o) {
  const link = (l) => el("div", "",
    el("span", "name", el("bdi", "", l.lane), el("span", "dim", `${count(l.waiting)} waiting`)),
    el("span", `health ${l.state === "up" && !l.problem ? "good" : l.state === "stopped" ? "bad" : "warn"}`, l.state));
  const known = o.leader && o.state.id === o.leader;
  fill($("#links"), ...(o.state.links?.map(link) ?? [el("p", "dim", known ? "None." : "Only the leader knows of any.")]));
}

function show(o) {
  fill($("#where"), [o.cluster && `cluster ${o.cluster.slice(0, 8)}`, o.node && `seen from ${o.node}`].filter(Boolean).join(" · "));
  judge(o);
  fill($("#members tbody"), ...o.members.map((m) => member(m, o.node)));
  showRates(o);
  fill($("#tables"), ...o.state.tables.map(table));
  showLanes(o.state);
  showLinks(o);
  fill($("#updated"), `Updated at ${new Date().toLocaleTimeString()}`);
  Object.assign($("#facts"), { hidden: false, className: "" });
}

async function ask() {
  const response = await fetch(source, { signal: AbortSignal.timeout(PATIENCE) });
  if (response.ok) return response.json();
  throw new Error((await response.json().catch(() => ({}))).detail ?? `status ${response.status}`);
}

async function update() {
  try {
    show(await ask());
  } catch (error) {
    $("#facts").className = "stale";
    showVerdict("bad", "This node does not answer", "The cluster may be well. Anything below is out of date.",
      [`${error.message}; open this page on another member`]);
  }
  setTimeout(update, PAUSE);
}

$("#json").href = source;
update();
