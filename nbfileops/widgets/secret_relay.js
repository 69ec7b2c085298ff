// A text box puts what is typed into its widget's state, which Jupyter saves with the notebook.
// This takes passwords and URLs before their box sees them, and sends them as plain messages.
const MARK = "nbf-relayed-";
const URL_LIKE = /:\/\/|\?/;

function render({ el, host, signal }) {
  async function relay(event) {
    const input = event.target;
    const marked = input.closest(`[class*="${MARK}"]`);
    const isPassword = input.type === "password";
    if (!marked?.closest(".nbf").contains(el) || !(isPassword || URL_LIKE.test(input.value))) return;
    event.stopPropagation();
    const text = input.value;
    if (isPassword) input.value = "";
    const id = [...marked.classList].find((name) => name.startsWith(MARK)).slice(MARK.length);
    (await host.getModel(`anywidget:${id}`)).send({ event: "relayed", text });
  }
  document.addEventListener("change", relay, { capture: true, signal });
}

export default { render };
