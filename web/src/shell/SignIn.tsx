import { isRefused, signIn } from "../api/client";

export function SignIn() {
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    const given = String(new FormData(event.currentTarget as HTMLFormElement).get("token"));
    signIn(given.replace(/^.*#token=/, "").trim());
  };
  return (
    <main class="sign-in">
      <form class="card stack" onSubmit={submit}>
        <img src="/assets/icon.svg" alt="" width={40} height={40} />
        <h1>Sign in to Tablemill</h1>
        <p class="muted">
          {isRefused.value &&
            "The server does not know this browser's token; it has a new one at each start. "}
          Open the link that <code>tablemill serve</code> printed, or paste it here. It is also in{" "}
          <code>.tablemill/serve.json</code>.
        </p>
        <input
          name="token"
          type="password"
          placeholder="Link or token"
          aria-label="Link or token"
          autocomplete="off"
          required
        />
        <button type="submit" class="button primary">
          Sign in
        </button>
      </form>
    </main>
  );
}
