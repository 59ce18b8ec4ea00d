// The HTTP API. A session is the HttpOnly cookie together with a key that only this origin holds.

import { save } from "./dom.js";

const KEY = "gatetune.session";
const POLL_MS = 2000;

export class ApiError extends Error {
  constructor(status, problem) {
    super(
      problem?.detail ??
        (status ? `The server answered ${status}.` : "The server does not answer."),
    );
    this.status = status;
    this.field = problem?.field;
  }

  /** Whether trying again may help. */
  get passes() {
    return !this.status || this.status > 501;
  }
}

export const sessionKey = () => localStorage.getItem(KEY);

export async function signIn(token) {
  const session = await post("session", { token });
  localStorage.setItem(KEY, session.key);
}

export function forgetSession() {
  localStorage.removeItem(KEY);
}

async function send(method, path, body, type = "application/json") {
  const key = sessionKey();
  const headers = { "X-Session-Key": key ?? "" };
  if (body !== undefined && !(body instanceof FormData)) {
    headers["Content-Type"] = type;
    if (typeof body !== "string") body = JSON.stringify(body);
  }
  const response = await fetch(`v1/${path}`, { method, headers, body }).catch(() => null);
  document.querySelector("#offline").hidden = response !== null;
  if (response?.ok) return response;
  // Another tab may have signed in meanwhile, and its key must stay.
  const isOver = response?.status === 401 && path !== "session" && key === sessionKey();
  if (isOver) dispatchEvent(new Event("signed-out"));
  throw new ApiError(response?.status ?? 0, await response?.json().catch(() => null));
}

export const get = async (path) => (await send("GET", path)).json();
export const post = async (path, body, type) => (await send("POST", path, body, type)).json();
export const patch = async (path, body) => (await send("PATCH", path, body)).json();
export const remove = (path) => send("DELETE", path);

export async function download(path, name) {
  save(name, await (await send("GET", path)).blob());
}

export function formWith(file) {
  const form = new FormData();
  form.append("file", file);
  return form;
}

/** Stores a file as a dataset. `fetch` cannot tell how much it has sent. */
export function upload(file, onProgress = () => {}) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("POST", "v1/datasets");
    request.setRequestHeader("X-Session-Key", sessionKey());
    request.responseType = "json";
    request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    request.onloadend = () => {
      if (request.status === 201) resolve(request.response);
      else reject(new ApiError(request.status, request.response));
    };
    request.send(formWith(file));
  });
}

/** The first `most` items of a list, and whether it has more. */
export async function list(path, most, query = {}) {
  const items = [];
  let cursor;
  do {
    const limit = most - items.length;
    const page = await get(
      `${path}?${new URLSearchParams({ ...query, limit, ...(cursor && { cursor }) })}`,
    );
    items.push(...page.items);
    cursor = page.next_cursor;
  } while (cursor && items.length < most);
  return { items, more: cursor !== null };
}

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Resolves once the tab is in view. */
export async function inView() {
  while (document.hidden) {
    await new Promise((resolve) =>
      document.addEventListener("visibilitychange", resolve, { once: true }),
    );
  }
}

/** Repeats `work` until the page is left. It outlasts a restart of the server. */
export async function repeat(signal, work, ms = POLL_MS) {
  while (!signal.aborted) {
    await work().catch((error) => {
      if (!error.passes) throw error;
    });
    await sleep(ms);
    await inView();
  }
}
