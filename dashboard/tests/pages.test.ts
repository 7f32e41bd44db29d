// One server and one browser for all, in order. The SSH pool `lab` has four stand-ins for
// GPUs, and this machine has one.

import assert from "node:assert/strict";
import { after, afterEach, before, describe, it } from "node:test";
import type { Browser } from "playwright-core";
import { Visitor, eventually, launchBrowser, sky, untilWritten, write } from "./rig";

const MARKUP = `<img src=x onerror="document.title='taken'">`;
const PASSWORD = "a long password";

const CONFIG = `ssh: {pricing: {accelerators: {H100: 3}}}
jobs: {controller: {consolidation_mode: true}}
serve: {controller: {consolidation_mode: true}}
`;

const TRAINING = String.raw`# Waits for the test.
resources:
  infra: local
  accelerators: H100:1
secrets:
  LOGIN: marker-value
run: |
  printf '\033[32mgreen\033[0m\n'
  cat <<'END'
  ${MARKUP}
  END
  printf 'bar 10%%\rbar 100%%\n'
  ${untilWritten("go")}
  seq -f 'step %g' 30000
  sleep 9999
`;

const PIPELINE = `name: pipeline
---
name: prepare
run: echo prepared
---
name: train
depends_on: [prepare]
resources: {accelerators: "H100:2", job_recovery: {max_restarts_on_errors: 1}}
run: mkdir /tmp/tried && exit 1; echo second attempt; sleep 9999
---
name: score
depends_on: [prepare]
run: echo scored
`;

const SERVICE = `service: {readiness_probe: /, replicas: 1}
resources: {ports: 8080}
run: python3 -m http.server $SKYPILOT_SERVE_PORT
`;

void describe("the pages", () => {
  let [browser, admin, link] = [] as unknown as [Browser, Visitor, string];

  async function launch(kind: string, name: string, yaml?: string): Promise<void> {
    if (yaml) await admin.open(`/launch?kind=${kind}`);
    await admin.page.getByLabel("Name", { exact: true }).fill(name);
    if (yaml) await admin.page.locator("textarea").fill(yaml);
    assert.equal(await admin.page.getByRole("button", { name: "Launch", exact: true }).count(), 0);
    await admin.press("Show the plan");
    await admin.sees("Chosen");
    await admin.shoot(`launch-${kind}`);
    await admin.press("Launch");
    await admin.page.waitForURL(new RegExp(`/${kind}s/`));
  }

  before(async () => {
    write("~/.sky/config.yaml", CONFIG);
    [browser, link] = await Promise.all([launchBrowser(), sky("dashboard", "--no-browser")]);
    admin = await Visitor.arrive(browser, link);
  });
  afterEach(async (test) => {
    await admin.shoot(`after ${test.name}`);
    assert.deepEqual(admin.faults.splice(0), []);
  });
  after(() => browser.close());

  void it("signs in with the link once, and says what to do while there is nothing", async () => {
    await admin.sees("Nothing is running");
    await admin.sees("No strays found");
    assert.equal(new URL(admin.page.url()).hash, "");
    await admin.shoot("overview-empty");
    for (const [key, text] of Object.entries({
      c: "No clusters",
      j: "No managed jobs",
      p: "No pools",
      s: "No services",
      v: "No volumes",
      b: "No buckets",
      r: "No recipes",
    })) {
      await admin.page.keyboard.type(`g${key}`);
      await admin.sees(text);
    }
    await admin.open("/clusters/absent");
    await admin.sees("does not exist", "[role=alert]");

    const second = await Visitor.arrive(browser, link);
    await second.sees("This link has been used");
    await second.shoot("sign-in");
    await second.page.context().close();
  });

  void it("shows a mistake in the YAML with its line, and refuses markup as a name", async () => {
    await admin.open("/launch?kind=job");
    await admin.page.locator("textarea").fill("resources:\n  acelerators: H100\n");
    await admin.press("Show the plan");
    await admin.sees(/task\.yaml:2/, "[role=alert]");
    await admin.shoot("launch-mistake");
    await admin.page.locator("textarea").fill(`name: ${MARKUP}`);
    await admin.press("Show the plan");
    await admin.sees("is not a valid task name", "[role=alert]");
    await admin.sees(MARKUP, "[role=alert]");
  });

  void it("launches a job after its plan, and follows its log with markup as text", async () => {
    await launch("job", "finetune", TRAINING);
    await admin.sees("bar 100%", ".log");
    await admin.sees(MARKUP, ".log");
    assert.doesNotMatch(await admin.page.locator(".log").innerText(), /bar 10%/);
    assert.equal(
      await admin.page
        .locator(".log")
        .getByText("green")
        .evaluate((it) => getComputedStyle(it).color),
      "rgb(98, 214, 149)",
    );
    assert.equal(await admin.page.locator("main img").count(), 0);
    await admin.shoot("job");

    write("go", "");
    await admin.sees("step 30000", ".log");
    const last = await admin.page.locator(".log").getByText("step 30000").boundingBox();
    assert.ok(last && last.y < 960, "the log's end is in view");
    assert.ok((await admin.page.locator(".log .line").count()) < 200);
  });

  void it("searches all of a log, and shows a match in its place", async () => {
    await admin.page.locator("h1").click();
    await admin.page.keyboard.type("/STEP 777");
    await admin.sees("11 lines found");
    await admin.shoot("log-search");
    await admin.press("step 777");
    await admin.sees(/^step 776$/, ".log");
    await admin.press("End");
    await admin.sees("step 30000", ".log");
  });

  void it("shows a job's charts, its timeline, and its YAML without secrets", async () => {
    await admin.press("Metrics");
    await admin.page.getByRole("img", { name: "GPU utilization" }).waitFor();
    await admin.shoot("metrics");
    await admin.press("Timeline");
    await admin.page.locator(".timeline li").first().waitFor();
    await admin.press("YAML");
    await admin.sees("<redacted>");
    assert.doesNotMatch(await admin.page.content(), /marker-value/);
  });

  void it("shows markup in a job's name as text, should a server ever send it", async () => {
    await admin.page.route(/\/v1\/jobs(\/1|\?.*)$/, async (route) => {
      const real = await (await route.fetch()).text();
      await route.fulfill({ body: real.replaceAll('"finetune"', JSON.stringify(MARKUP)) });
    });
    await admin.follow("Jobs");
    await admin.follow(MARKUP);
    await admin.sees(MARKUP, "h1");
    await admin.press("Cancel");
    await admin.sees(MARKUP, "dialog");
    assert.equal(await admin.page.locator(":is(main, dialog) img").count(), 0);
    await admin.answer("Go back");
    await admin.page.unrouteAll({ behavior: "wait" });
  });

  void it("draws a job's tasks as a graph, with its recoveries", async () => {
    await sky("jobs", "launch", "-y", "-d", write("pipeline.yaml", PIPELINE));
    await admin.open("/jobs/2?task=1");
    await admin.sees("second attempt", ".log");
    await admin.sees(/^1, the last/, ".facts");
    assert.equal(await admin.page.locator(".dag path").count(), 2);
    await admin.shoot("pipeline");
    await admin.page.locator(".dag").getByText("score").click();
    await admin.sees("scored", ".log");
    await admin.open("/jobs/2?task=1&tab=timeline");
    await admin.page.locator(".timeline .warning").first().waitFor();
  });

  void it("keeps a table's search, filter and order in the address", async () => {
    await admin.follow("Jobs");
    await admin.sees("pipeline", "table");
    await admin.shoot("jobs");
    await admin.press("ID");
    await eventually("the order", async () => (await admin.column("ID")).join() === "1,2");
    await admin.page.getByLabel("Search jobs by name").fill("PIPE");
    await admin.page.getByLabel("Status").selectOption("RUNNING");
    await admin.page.reload();
    assert.deepEqual(await admin.column("Name"), ["pipeline"]);
    await admin.page.getByLabel("Status").selectOption("FAILED");
    await admin.press("Clear the filters");
    await admin.sees("finetune", "table");
  });

  void it("launches a recipe as a cluster, and cancels, stops and starts it", async () => {
    await admin.open("/recipes");
    await admin.press("New recipe");
    await admin.answer("Save", {
      Name: "notebook",
      Description: "One GPU to think with",
      YAML: "resources: {accelerators: H100}\nrun: echo thinking; sleep 9999",
    });
    await admin.sees("One GPU to think with");
    await admin.shoot("recipes");
    await admin.follow("Launch");
    await eventually(
      "the recipe",
      async () => (await admin.page.locator("textarea").inputValue()) !== "",
    );
    await launch("cluster", "dev");
    await admin.sees("thinking", ".log");
    await admin.press("Jobs");
    await admin.press("Cancel");
    await admin.answer("Cancel");
    await admin.sees("Cancelled", "table");
    await admin.shoot("cluster");

    await admin.follow("Clusters");
    await admin.press("Stop");
    await admin.shoot("confirm");
    await admin.answer("Stop");
    await admin.sees("Stopped", "table");
    await admin.press("Start");
    await admin.answer("Start");
    await admin.sees(/^Up$/, "table");
  });

  void it("shows a service's replicas, traffic and latency", async () => {
    await launch("service", "web", SERVICE);
    await admin.sees(/^Ready$/, ".page-head");
    const endpoint = await sky("serve", "status", "--endpoint", "web");
    await eventually("the charts", async () => {
      await (await fetch(endpoint)).text();
      return admin.page.getByRole("img", { name: "Time to first byte" }).isVisible();
    });
    await admin.sees(/^[\d,.]+ ms$/, ".stats");
    await admin.shoot("service");
    await admin.press("Replicas");
    await admin.sees("1 ready · takes work");
  });

  void it("shows a pool's workers and jobs", async () => {
    await launch("pool", "warm", "pool: {workers: 1}");
    await sky("jobs", "launch", "-y", "-d", "-p", "warm", "-n", "pooled", "true");
    await admin.sees(/^Ready$/, "table");
    await admin.shoot("pool");
    await admin.press("Jobs");
    await admin.sees("Succeeded", "table");
    assert.deepEqual(await admin.column("Name"), ["pooled"]);
  });

  void it("shows what is free, and compares prices", async () => {
    await admin.follow("Infra");
    await admin.sees("1 of 4 free");
    await admin.shoot("infra");
    await admin.press("Prices");
    await admin.page.getByLabel("GPU", { exact: true }).selectOption("H100");
    assert.deepEqual([...new Set(await admin.column("GPU"))], ["H100"]);
    assert.ok(new Set(await admin.column("Cloud")).size > 2);
    await admin.press("Clouds");
    await admin.sees("Enabled", "table");
  });

  // Nothing here can hold a volume or a bucket, so the listings are made up. The requests are real.
  void it("lists volumes and buckets, and tells of a deletion that fails", async () => {
    const common = { name: "data", status: "READY", workspace: "default", user_name: "tester" };
    const place = { type: "k8s-pvc", cloud: "Kubernetes", region: "lab", size: "100", config: {} };
    const use = { launched_at: 1, last_attached_at: null, usedby_clusters: ["dev"] };
    const bucket = { store: "S3", url: "s3://data", persistent: true, updated_at: 1 };
    await admin.page.route("**/v1/volumes", (it) =>
      it.fulfill({ json: [{ ...common, ...place, ...use }] }),
    );
    await admin.page.route("**/v1/buckets", (it) =>
      it.fulfill({ json: [{ ...common, ...bucket }] }),
    );
    for (const [page, noun, fact] of [
      ["Volumes", "volume", "100 GB"],
      ["Storage", "bucket", "s3://data"],
    ] as const) {
      await admin.follow(page);
      await admin.sees(fact, "table");
      await admin.shoot(`${noun}s`);
      await admin.follow("data");
      await admin.sees(fact, ".facts");
      await admin.press("Delete");
      await admin.answer("Delete");
      await admin.sees(`Could not delete ${noun} data`, ".news");
      await admin.shoot(noun);
      await admin.page.reload();
    }
  });

  void it("keeps what it has, and says so, while the server does not answer", async () => {
    await admin.follow("Clusters");
    await admin.sees("dev", "table");
    await admin.page.context().setOffline(true);
    await admin.sees("The server does not answer");
    assert.deepEqual(await admin.column("Name"), ["dev"]);
    await admin.page.context().setOffline(false);
    await admin.page.getByRole("alert").waitFor({ state: "detached" });
  });

  void it("charts each GPU of a cluster, and shows its events and its file", async () => {
    await admin.open("/clusters/train-2?tab=metrics");
    await admin.sees("43%", ".legend");
    await admin.shoot("cluster-metrics");
    await admin.press("Timeline");
    await admin.sees("The cluster is up", ".timeline");
    await admin.press("YAML");
    await admin.sees("depends_on", ".code");
  });

  void it("manages users, tokens, workspaces, secrets, quotas and the config", async () => {
    const steps: [string, string, string, Record<string, string>, string][] = [
      ["Users", "New user", "Add", { Name: "user-a", Password: PASSWORD }, "Viewer"],
      ["Workspaces", "New workspace", "Save", { Name: "research" }, "Private"],
      [
        "Secrets",
        "New secret",
        "Save",
        { Name: "HF_TOKEN", Value: "marker-value", Scope: "global" },
        "Global",
      ],
      [
        "Quotas",
        "New quota",
        "Save",
        { For: "workspace", Name: "default", "Dollars a month": "20", "GPUs at one time": "8" },
        "4 of 8",
      ],
      ["Config", "Edit", "Save", { YAML: "rbac: {default_role: user}" }, '"default_role"'],
    ];
    await admin.follow("Settings");
    for (const [tab, button, verb, fields, result] of steps) {
      await admin.press(tab);
      await admin.press(button);
      await admin.answer(verb, fields);
      await admin.sees(result, "main .card");
      await admin.shoot(`settings-${tab.toLowerCase()}`);
    }
    await admin.press("Tokens");
    await admin.press("New token");
    await admin.answer("Create", { "What it is for": "nightly" });
    const headers = {
      authorization: `Bearer ${await admin.page.getByLabel("Token", { exact: true }).inputValue()}`,
    };
    const status = async () => (await fetch(`${admin.origin}/v1/me`, { headers })).status;
    assert.equal(await status(), 200);
    await admin.answer("Done");
    await admin.press("Revoke");
    await admin.answer("Revoke");
    assert.equal(await status(), 401);
    await admin.press("Audit");
    await admin.sees("user-a, as viewer");
  });

  void it("says what runs by name, what it costs, and which GPUs are idle", async () => {
    await admin.follow("Overview");
    await admin.sees("pipeline", "[aria-label='Running now']");
    await admin.sees("finetune", "[aria-label='Idle GPUs']");
    await admin.sees("$9.00", ".stats");
    await admin.sees("of $20.00", "[aria-label=Budgets]");
    await admin.press("Cloud");
    await admin.sees(/ssh/i, ".legend");
    await admin.shoot("overview");
    await admin.press("Switch the theme", "aside");
    await admin.page.reload();
    await admin.sees("of $20.00");
    assert.equal(
      await admin.page.evaluate(() => getComputedStyle(document.documentElement).backgroundColor),
      "rgb(14, 17, 22)",
    );
  });

  void it("says when the sign-in form cannot be loaded, and soon tries again", async () => {
    const visitor = await Visitor.arrive(browser, `${admin.origin}/dashboard/jobs`);
    const { page } = visitor;
    await page.route("**/auth/methods", (route) => route.abort());
    await page.reload();
    await visitor.sees("The server does not answer");
    await page.unrouteAll();
    await page.getByLabel("Password").waitFor();
    await page.context().close();
  });

  void it("lets a viewer look, also on a narrow screen, and do nothing", async () => {
    const viewer = await Visitor.arrive(browser, `${admin.origin}/dashboard/jobs`, {
      viewport: { width: 390, height: 800 },
    });
    await viewer.page.getByLabel("Name").fill("user-a");
    await viewer.page.getByLabel("Password").fill(PASSWORD);
    await viewer.page.keyboard.press("Enter");
    await viewer.sees("pipeline");
    const pages = {
      "/": "pipeline",
      "/jobs": "pipeline",
      "/jobs/1": "step 30000",
      "/clusters": "dev",
      "/services/web": "Requests",
      "/launch": "A viewer cannot launch",
    };
    for (const [address, text] of Object.entries(pages)) {
      await viewer.open(address);
      await viewer.sees(text);
      assert.equal(await viewer.page.locator("main :is(.danger, .primary)").count(), 0, address);
      assert.equal(
        await viewer.page.evaluate(() => document.documentElement.scrollWidth),
        390,
        address,
      );
      await viewer.shoot(`narrow${address.replaceAll("/", "-")}`);
    }
    const data = { action: { kind: "down", cluster: "dev" } };
    const refusal = await viewer.page.request.post(`${viewer.origin}/v1/requests`, {
      data,
      headers: { "aloft-csrf": "1" },
    });
    assert.match(await refusal.text(), /This needs the role/);
    const unguarded = await admin.page.request.post(`${admin.origin}/v1/requests`, { data });
    assert.match(await unguarded.text(), /needs the header `aloft-csrf`/);
    assert.deepEqual(viewer.faults, []);
    await viewer.page.context().close();
  });

  void it("cancels and takes down only once that is confirmed", async () => {
    await admin.open("/jobs/1");
    await admin.press("Cancel");
    await admin.page.keyboard.press("Escape");
    await admin.page.locator("dialog").waitFor({ state: "detached" });
    assert.doesNotMatch(await sky("audit"), /sky\.jobs\.cancel/);
    await admin.press("Cancel");
    await admin.answer("Cancel");
    await admin.sees("Cancelled", ".page-head");
    await admin.sees("Ended");
    for (const [address, text] of Object.entries({
      "/clusters/dev": "No clusters",
      "/services/web": "No services",
    })) {
      await admin.open(address);
      await admin.press("Down");
      await admin.answer("Take down");
      await admin.sees(text);
    }
    await admin.press("Sign out", "aside");
    await admin.sees("Sign in to Aloft");
  });
});
