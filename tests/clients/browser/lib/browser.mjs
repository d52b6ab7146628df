// People at Chromium. Any console error, CSP violation, stray dialog or request to another origin fails the journey.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";

import { chromium } from "playwright-core";

const FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];
const DESKTOP = { width: 1100, height: 640 };
const PHONE = { width: 375, height: 640 };
/** A directory in which to save pictures of every page. */
const SCREENSHOTS = process.env.SCREENSHOTS;

export const PASSWORD = "seven quiet lanterns drift";
export const MARKUP = "<script>alert(1)</script>";

class Person {
  constructor(page, url, others) {
    Object.assign(this, { page, url, others });
  }

  /** Allows an origin that was not known when the profile was opened. */
  mayVisit(address) {
    this.others.push(new URL(address).origin);
  }

  open(path) {
    return this.page.goto(new URL(path, this.url).href);
  }

  async fill(fields) {
    for (const [label, value] of Object.entries(fields)) {
      await this.page.getByLabel(label, { exact: true }).fill(value);
    }
  }

  choose(label, option) {
    return this.page.getByLabel(label, { exact: true }).selectOption({ label: option });
  }

  row(text) {
    return this.page.locator("tbody tr", { hasText: text });
  }

  control(name, within = this.page) {
    return within.getByRole("button", { name, exact: true }).or(within.getByRole("link", { name, exact: true }));
  }

  /** Waits for the page that `action` leads to. */
  async leave(action) {
    await Promise.all([this.page.waitForEvent("load"), action()]);
  }

  press(name, within) {
    return this.leave(() => this.control(name, within).first().click());
  }

  async submit(fields, button) {
    await this.fill(fields);
    await this.press(button);
  }

  async signIn(email, password = PASSWORD) {
    await this.open("/sign-in");
    await this.submit({ "E-mail": email, Password: password }, "Sign in");
  }

  async enter(signInLink) {
    await this.open(signInLink);
    await this.press("Continue");
  }

  async sees(...texts) {
    for (const text of texts) await this.page.getByText(text).filter({ visible: true }).first().waitFor();
  }

  async lacks(text) {
    assert.ok(!(await this.page.content()).includes(text), `the page holds ${text}`);
  }

  async hasRows(count) {
    assert.equal(await this.page.locator("tbody tr").count(), count);
  }

  snippet(label) {
    return this.page.locator(`pre[aria-label="${label}"]`).textContent();
  }

  async download(name) {
    const [download] = await Promise.all([this.page.waitForEvent("download"), this.control(name).click()]);
    return Buffer.concat(await (await download.createReadStream()).toArray()).toString();
  }

  /** Checks that the page and its tables fit a phone and a desktop. */
  async look(name) {
    for (const size of [PHONE, DESKTOP]) {
      await this.page.setViewportSize(size);
      const width = await this.page.locator("html").evaluate((root) => root.scrollWidth);
      assert.ok(width <= size.width, `${name} is ${width} pixels wide in a window of ${size.width}`);
      const overflows = await this.page.locator(".table").evaluateAll((all) => all.map((box) => box.scrollWidth > box.clientWidth));
      assert.ok(!overflows.includes(true), `a table of ${name} is cut off in a window of ${size.width}`);
      for (const colorScheme of SCREENSHOTS ? ["dark", "light"] : []) {
        await this.page.emulateMedia({ colorScheme });
        const path = `${SCREENSHOTS}/${name}-${size.width}-${colorScheme}.png`;
        await this.page.screenshot({ path, fullPage: true, caret: "initial" });
      }
    }
  }
}

/**
 * Runs `steps`, and ends the process. They get `person(url, ...others)`, which opens a browser profile of its own.
 * `others` are further origins that it may go to, such as an identity provider's or an OAuth client's.
 */
export async function journey(steps) {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  const browser = await chromium.launch({ executablePath, args: FLAGS });
  const faults = [];
  const pages = [];

  async function person(url, ...others) {
    const context = await browser.newContext({ viewport: DESKTOP, permissions: ["clipboard-read", "clipboard-write"] });
    context.setDefaultTimeout(Number(process.env.BROWSER_PATIENCE_MS ?? 60_000));
    const page = await context.newPage();
    const documents = new Set();
    page.on("request", (request) => {
      const { origin } = new URL(request.url());
      const isAllowed = origin === url || (others.includes(origin) && request.isNavigationRequest());
      if (!isAllowed && !others.some((other) => page.url().startsWith(other))) faults.push(`asked ${request.url()}`);
    });
    page.on("response", (response) => {
      if (response.request().isNavigationRequest() && response.status() < 500) documents.add(response.url());
    });
    const errors = [];
    page.on("console", (message) => message.type() === "error" && errors.push(message));
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("dialog", (dialog) => {
      if (dialog.type() !== "confirm") faults.push(`a dialog: ${dialog.message()}`);
      return dialog.accept();
    });
    // Chromium also logs the status of a page that refuses a form, which journeys do on purpose.
    const isRefusal = (message) => /status of 4\d\d/.test(message.text()) && documents.has(message.location().url);
    // It asks every site for an icon, even an OAuth client's listener that has closed.
    const isOthersIcon = (message) => others.some((other) => message.location().url === `${other}/favicon.ico`);
    const logged = () => errors.filter((error) => !isRefusal(error) && !isOthersIcon(error));
    pages.push({ page, logged });
    return new Person(page, url, others);
  }

  try {
    await steps(person);
    const logged = pages.flatMap(({ logged }) => logged().map((error) => `${error.text()} ${error.location().url}`));
    assert.deepEqual([...faults, ...logged], []);
  } catch (error) {
    console.error(error.stack);
    for (const { page } of pages) console.error(page.url(), JSON.stringify(await page.locator("body").innerText()));
    process.exitCode = 1;
  }
  await browser.close();
  process.exit();
}
