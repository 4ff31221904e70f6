// Keeps the page current. Each update is the whole page as the server renders it, so one that was
// missed leaves no gap. It is merged in place, which keeps focus, scrolling and open details.

const main = document.querySelector("main");
const indicator = document.querySelector("#live");
let paused = false;
let unreachable = false;

// An update would take the selection away.
const isSelecting = () => !getSelection().isCollapsed;

// The pill says "Live" only while what the page shows is current.
function showState() {
  let state = ["Live", "live"];
  if (unreachable) state = ["Reconnecting", "reconnecting"];
  else if ("outage" in main.dataset) state = ["Redis is down", "reconnecting"];
  if (paused) state = ["Paused", "paused"];
  else if (isSelecting()) state = ["Paused while text is selected", "paused"];
  [indicator.textContent, indicator.className] = state;
}

function merge(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.matches("form[role=search]:focus-within")) return;
  for (const { name } of [...old.attributes]) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  mergeChildren(old, fresh);
}

function mergeChildren(old, fresh) {
  const wanted = new Set([...fresh.children].map((child) => child.id));
  const named = new Map();
  for (const child of [...old.children].filter((child) => child.id)) {
    if (wanted.has(child.id)) named.set(child.id, child);
    else child.remove();
  }
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    const twin = child.id ? named.get(child.id) : !next?.id && next;
    if (twin?.nodeName !== child.nodeName) {
      old.insertBefore(child, next);
      continue;
    }
    // Moving an element would take its focus away, so what stands before it goes instead.
    while (next !== twin && next && !next.id) next = removeAndAdvance(next);
    if (twin === next) next = next.nextSibling;
    else old.insertBefore(twin, next);
    merge(twin, child);
  }
  while (next) next = removeAndAdvance(next);
}

function removeAndAdvance(node) {
  const following = node.nextSibling;
  node.remove();
  return following;
}

async function update() {
  const reply = await fetch(location.origin + location.pathname + location.search, {
    headers: { accept: "text/html" },
    signal: AbortSignal.timeout(15000),
  });
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  const fresh = page.querySelector("main");
  if (!fresh) throw new Error(`The dashboard answered ${reply.status}.`);
  unreachable = false;
  if (paused || isSelecting()) return;
  merge(main, fresh);
  document.title = page.title;
}

async function keepUpdating() {
  while (Number(main.dataset.refresh)) {
    indicator.hidden = false;
    showState();
    await new Promise((resolve) => setTimeout(resolve, main.dataset.refresh * 1000));
    if (paused || document.hidden || isSelecting()) continue;
    await update().catch(() => (unreachable = true));
  }
  indicator.hidden = true;
}

indicator.addEventListener("click", () => {
  paused = !paused;
  showState();
});

document.addEventListener("selectionchange", showState);

document.addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  const code = target.previousElementSibling;
  // Browsers offer the clipboard only on loopback and over HTTPS.
  if (!navigator.clipboard) return getSelection().selectAllChildren(code);
  await navigator.clipboard.writeText(code.textContent);
  target.textContent = "Copied";
});

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

keepUpdating();
