// Every page works without this.
// It shows times in the reader's zone, labels the cells that a phone stacks, and keeps the live parts fresh.

const main = document.querySelector("main");
const clock = new Intl.DateTimeFormat("sv-SE", { dateStyle: "short", timeStyle: "medium" });
const partsOf = (page) => [...page.querySelectorAll("[data-live]")];
const shown = new Map(partsOf(document).map((part) => [part.dataset.live, part.innerHTML]));

function dress(root) {
  for (const time of root.querySelectorAll("time[datetime]")) {
    time.title = time.textContent;
    time.textContent = clock.format(new Date(time.dateTime));
  }
  for (const table of root.querySelectorAll("table[data-lead]")) {
    const headings = table.tHead.rows[0].cells;
    for (const cell of table.querySelectorAll("td")) {
      if (cell.cellIndex >= table.dataset.lead) cell.dataset.label = headings[cell.cellIndex].textContent;
    }
  }
}

function renew(part, html) {
  const scrollers = () => [...part.querySelectorAll("[tabindex]")];
  const focusable = () => [...part.querySelectorAll("a, button, summary, [tabindex]")];
  const focus = focusable().indexOf(document.activeElement);
  const places = scrollers().map((box) => [box.scrollLeft, box.scrollTop, box.scrollHeight - box.clientHeight]);
  part.innerHTML = html;
  dress(part);
  scrollers().forEach((box, number) => {
    const [left, top, end] = places[number] ?? [0, 0, 0];
    box.scrollTo(left, box.matches(".log") && top >= end - 4 ? box.scrollHeight : top);
  });
  focusable()[focus]?.focus({ preventScroll: true });
}

async function refresh() {
  const answer = await fetch(location.href);
  if (answer.redirected) return location.reload();
  if (!answer.ok) throw new Error(answer.statusText);
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  main.dataset.refresh = page.querySelector("main").dataset.refresh;
  for (const { dataset, innerHTML } of partsOf(page)) {
    if (shown.get(dataset.live) !== innerHTML) renew(main.querySelector(`[data-live=${dataset.live}]`), innerHTML);
    shown.set(dataset.live, innerHTML);
  }
}

async function follow() {
  while (main.dataset.refresh) {
    await new Promise((resume) => setTimeout(resume, main.dataset.refresh * 1000));
    if (!document.hidden) document.querySelector("#offline").hidden = await refresh().then(() => true, () => false);
  }
}

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});
document.querySelector("[data-back]")?.addEventListener("click", (event) => {
  if (document.referrer) {
    event.preventDefault();
    history.back();
  }
});
dress(document);
for (const box of document.querySelectorAll(".end, .log")) box.scrollTo(box.scrollWidth, box.scrollHeight);
follow();
