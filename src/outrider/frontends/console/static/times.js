// The server sends moments, and the page words them, so that a clock's tick costs no message.

const hour = new Intl.DateTimeFormat(undefined, { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
const day = new Intl.DateTimeFormat(undefined, { day: "numeric", month: "short" });

export function duration(seconds) {
  const whole = Math.max(Math.floor(seconds), 0);
  if (whole < 60) return `${whole}s`;
  if (whole < 3600) return `${Math.floor(whole / 60)}m ${whole % 60}s`;
  return `${Math.floor(whole / 3600)}h ${Math.floor((whole % 3600) / 60)}m`;
}

function age(seconds) {
  for (const [unit, unitSeconds] of Object.entries({ d: 86400, h: 3600, m: 60 })) {
    if (seconds >= unitSeconds) return `${Math.floor(seconds / unitSeconds)}${unit}`;
  }
  return "now";
}

function moment(seconds) {
  const then = new Date(seconds * 1000);
  const today = then.toDateString() === new Date().toDateString();
  return today ? hour.format(then) : `${day.format(then)}, ${hour.format(then)}`;
}

function wordTime({ at, ago, since, until }, now) {
  if (at) return moment(at);
  if (ago) return age(now - ago);
  if (since) return duration(now - since);
  return duration(until - now);
}

export function showTimes(root, selector = "time") {
  const now = Date.now() / 1000;
  for (const time of root.querySelectorAll(selector)) {
    const text = wordTime(time.dataset, now);
    if (time.textContent !== text) time.textContent = text;
  }
}

setInterval(() => showTimes(document, "time:not([data-at])"), 1000);
