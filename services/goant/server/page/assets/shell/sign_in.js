import { storeToken } from "#page/api/client.js";
import { createErrorAlert } from "#page/widgets.js";
import { h, setChildren } from "#report/index.js";

/**
 * @param {HTMLElement} main
 * @param {() => unknown} onSignIn
 * @param {string} [errorMessage]
 */
export function renderSignInView(main, onSignIn, errorMessage) {
  document.title = "Sign in · GoAnt";
  const input = h("input", {
    id: "token",
    type: "password",
    required: true,
    pattern: "\\s*[!-~]+\\s*",
    autocomplete: "current-password",
  });
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    storeToken(input.value.trim());
    onSignIn();
  };
  const hint = "The server prints it at startup, unless GOANT_TOKEN sets it. This tab stores it.";
  const form = h(
    "form.card.sign-in",
    { onsubmit },
    h("h1", null, "Sign in"),
    errorMessage && createErrorAlert(errorMessage),
    h("div.field", null, h("label", { for: "token" }, "Token"), input, h("small", null, hint)),
    h("button.primary", { type: "submit" }, "Sign in"),
  );
  setChildren(main, form);
  input.focus();
}
