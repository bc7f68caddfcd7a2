// Every form works without this file.

// A refused form is answered in place. This makes Reload and Back ask for the page, and not send the form again.
if (document.body.dataset.page) history.replaceState(null, "", document.body.dataset.page);

// Other ports of this host get our cookie, but cannot read this key. Each change must show it: see access.py.
function browserKey() {
  try {
    localStorage.browserKey ??= crypto.getRandomValues(new Uint32Array(4)).join("-");
    return localStorage.browserKey;
  } catch {
    return ""; // the browser allows no storage
  }
}
addEventListener("formdata", ({ target, formData }) => {
  if (target.method === "post" && !location.pathname.startsWith("/_sidecar/")) formData.set("browser_key", browserKey());
}, true);

// Each button takes the page's other forms along, and the server shows them again as typed.
const forms = [...document.querySelectorAll(".shell main form[method=post]")];
let leavingOnPurpose = false;
let lastPress = -Infinity;
addEventListener("submit", (event) => {
  const isDoubleClick = event.submitter?.ariaBusy && performance.now() - lastPress < 1000;
  if (isDoubleClick) return event.preventDefault();
  const question = event.submitter?.dataset.confirm;
  if (question && !confirm(question)) return event.preventDefault();
  lastPress = performance.now();
  const form = event.target;
  if (form.method === "post") event.submitter?.setAttribute("aria-busy", "true");
  if (!forms.includes(form)) return;
  leavingOnPurpose = true;
  const value = new URLSearchParams(forms.filter((other) => other !== form).flatMap((other) => [...new FormData(other)]));
  form.elements.unsaved?.remove();
  form.append(Object.assign(document.createElement("input"), { type: "hidden", name: "unsaved", value }));
});
addEventListener("pageshow", () => {
  leavingOnPurpose = false;
  for (const button of document.querySelectorAll("[aria-busy]")) button.removeAttribute("aria-busy");
});

// The save bar shows while a field differs from what is saved.
for (const form of document.querySelectorAll("form.settings")) {
  const bar = form.querySelector(".save-bar");
  const textOf = (control) => (control.type === "checkbox" ? String(control.checked) : control.value);
  const refresh = () => {
    let changes = 0;
    for (const control of form.querySelectorAll("[data-saved]")) {
      changes += control.classList.toggle("changed", textOf(control) !== control.dataset.saved);
    }
    bar.hidden = !changes;
    bar.firstElementChild.textContent = `${changes} unsaved change${changes === 1 ? "" : "s"}`;
  };
  form.addEventListener("input", refresh);
  addEventListener("pageshow", refresh);
  refresh();

  bar.querySelector("a").addEventListener("click", () => (leavingOnPurpose = true));
  addEventListener("beforeunload", (event) => {
    if (!bar.hidden && !leavingOnPurpose) event.preventDefault();
  });
}

// Web search cannot be on without function calling.
for (const row of document.querySelectorAll(".grants tbody tr:has(select)")) {
  const [calling, search] = row.querySelectorAll("select");
  const follow = () => {
    search.disabled = calling.value === "false";
    if (search.disabled) search.value = "false";
  };
  calling.addEventListener("input", follow);
  follow();
}

// A mask is replaced whole, and a link is copied whole.
addEventListener("focusin", ({ target }) => {
  if (target.matches("[type=password], .copy")) target.select();
});
