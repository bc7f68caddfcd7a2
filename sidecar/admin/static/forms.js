// Comforts only: every form works without this file.

// The save bar shows while a field differs from its hidden "was" twin.
for (const form of document.querySelectorAll("form.settings")) {
  const bar = form.querySelector(".save-bar");
  const textOf = (control) => (control.type === "checkbox" ? String(control.checked) : control.value);
  const refresh = () => {
    let changes = 0;
    for (const control of form.querySelectorAll("[name^='/']:not([type=hidden])")) {
      const changed = textOf(control) !== form.elements["was" + control.name].value;
      control.classList.toggle("changed", changed);
      changes += changed;
    }
    bar.hidden = !changes;
    bar.firstElementChild.textContent = `${changes} unsaved change${changes === 1 ? "" : "s"}`;
  };
  form.addEventListener("input", refresh);
  addEventListener("pageshow", refresh);
  refresh();

  let leavingOnPurpose = false;
  form.addEventListener("submit", () => (leavingOnPurpose = true));
  bar.querySelector("a").addEventListener("click", () => (leavingOnPurpose = true));
  addEventListener("beforeunload", (event) => {
    if (!bar.hidden && !leavingOnPurpose) event.preventDefault();
  });
}

// Web search cannot be on without function calling.
for (const row of document.querySelectorAll(".grants tbody tr")) {
  const calling = row.querySelector("[type=checkbox]");
  const search = row.querySelector("select");
  const follow = () => {
    search.disabled = !calling.checked;
    if (search.disabled) search.value = "false";
  };
  calling.addEventListener("input", follow);
  follow();
}

// A test or a question can take seconds.
addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
  else event.submitter?.setAttribute("aria-busy", "true");
});
addEventListener("pageshow", () => {
  for (const button of document.querySelectorAll("[aria-busy]")) button.removeAttribute("aria-busy");
});

// A mask is replaced whole, and a link is copied whole.
addEventListener("focusin", ({ target }) => {
  if (target.matches("[type=password], .copy")) target.select();
});
