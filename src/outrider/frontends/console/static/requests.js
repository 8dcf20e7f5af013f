// Talks to the server. Every request carries the key, which other ports of this machine cannot learn as they can the cookie.

import { one, toast } from "./dom.js";

const key = () => localStorage.getItem("key") ?? "";
const GONE = "The console does not answer. Run outrider console, and open the address that it prints.";
const RECONNECT_MS = 1000;
const troubles = new Map(); // For each feed that is broken, the reason.

async function request(path, options = {}) {
  let response;
  try {
    response = await fetch(path, { ...options, headers: { "X-Outrider-Key": key() } });
  } catch (error) {
    throw error.name === "AbortError" ? error : new Error(GONE);
  }
  if (response.ok) return response;
  if (!response.headers.get("Content-Type")?.includes("json")) throw new Error(await response.text());
  const { cause, cure } = await response.json();
  throw new Error(`${cause} ${cure}`);
}

export const getText = async (path, signal) => (await request(path, { signal })).text();
export const getJson = async (path, signal) => (await request(path, { signal })).json();
export const post = async (path, fields) =>
  (await request(path, { method: "POST", body: JSON.stringify(fields) })).json();

/** Make a function that fetches a path and gives its text to `show`, and drops the answer to any earlier call. */
export function latestOnly(signal, show) {
  let pending;
  signal.addEventListener("abort", () => pending?.abort());
  return (path) => {
    pending?.abort();
    pending = new AbortController();
    return getText(path, pending.signal).then(show, (error) => {
      if (error.name !== "AbortError") toast(error.message, "trouble");
    });
  };
}

/** Follow a feed until `signal` aborts. `path()` is asked anew after each break, so it can say where to resume. */
export function listen(path, onMessage, signal) {
  let socket, timer;
  const feedId = Symbol();
  function showTrouble(trouble) {
    if (trouble) troubles.set(feedId, trouble);
    else troubles.delete(feedId);
    const text = [...troubles.values()].at(-1) ?? "";
    if (one("#connection").textContent !== text) one("#connection").textContent = text;
    document.body.classList.toggle("cut-off", troubles.size > 0);
  }
  function connect() {
    let trouble = GONE;
    socket = new WebSocket(`ws://${location.host}${path()}`, ["outrider", key() || "none"]);
    socket.onopen = () => {
      if (troubles.get(feedId) === GONE) showTrouble(null);
    };
    socket.onmessage = ({ data }) => {
      const message = JSON.parse(data);
      if (message.cause) {
        trouble = `${message.cause} ${message.cure}`; // The server closes the socket next.
        return;
      }
      showTrouble(null);
      onMessage(message);
    };
    socket.onclose = () => {
      showTrouble(trouble);
      timer = setTimeout(connect, RECONNECT_MS);
    };
  }
  if (signal.aborted) return;
  signal.addEventListener("abort", () => {
    clearTimeout(timer);
    socket.onmessage = socket.onclose = null;
    // Closing one that is still connecting is logged as an error.
    if (socket.readyState === WebSocket.CONNECTING) socket.onopen = () => socket.close();
    else socket.close();
    showTrouble(null);
  });
  connect();
}
