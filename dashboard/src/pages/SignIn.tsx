import { post, withQuery, type Failure } from "../api/client";
import { RARELY, reload, useGet } from "../api/live";
import { BASE } from "../router";
import { useForm } from "../ui/dialogs";
import { Prose, Trouble } from "../ui/parts";

export function SignIn({ refusal }: { refusal?: Failure }) {
  const offered = useGet<{ password: boolean; oidc: boolean }>("/auth/methods", {}, RARELY);
  const methods = offered.data;
  const { busy, failure, onSubmit } = useForm((answers) =>
    post("/auth/session", answers).then(reload),
  );
  return (
    <main class="gate">
      <form class="card stack" onSubmit={onSubmit}>
        <img src={`${BASE}/icon.svg`} alt="" />
        <h1>Sign in to Aloft</h1>
        <Trouble failure={failure ?? offered.failure ?? refusal} />
        {methods?.oidc && (
          <a
            class="button primary"
            href={withQuery("/v1/auth/oidc/start", { next: location.pathname + location.search })}
          >
            Use single sign-on
          </a>
        )}
        {methods?.password && (
          <>
            <label class="field">
              <span>Name</span>
              <input name="name" autocomplete="username" required />
            </label>
            <label class="field">
              <span>Password</span>
              <input name="password" type="password" autocomplete="current-password" required />
            </label>
            <button class={methods.oidc ? "" : "primary"} disabled={busy}>
              Sign in
            </button>
          </>
        )}
        <p class="muted">
          <Prose text="In a terminal, `sky dashboard` signs you in with no password." />
        </p>
      </form>
    </main>
  );
}
