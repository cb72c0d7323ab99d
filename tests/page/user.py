"""What a user does on the served page, by the labels on screen."""

from urllib.parse import parse_qs, unquote

from tests.page.browser import get_url


class User:
    def __init__(self, page, server):
        self.page, self.server = page, server

    def click_button(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def click_link(self, name):
        self.page.get_by_role("link", name=name, exact=True).first.click()

    def open_view(self, *link_names, submit_label):
        """Follow the links, and wait for the form that has the button `submit_label`."""
        for name in link_names:
            self.click_link(name)
        self.page.get_by_role("button", name=submit_label, exact=True).wait_for()

    def wait_for_text(self, text):
        self.page.get_by_text(text).first.wait_for()

    def get_field(self, label):
        return self.page.get_by_label(label, exact=True)

    def reveal_field(self, label):
        """Return the labelled field, after opening its section if that is folded."""
        field = self.get_field(label)
        field.wait_for(state="attached")
        if not field.is_visible():
            self.page.locator("details", has=field).locator("summary").click()
        return field

    def fill_fields(self, values):
        for label, value in values.items():
            field = self.reveal_field(label)
            if isinstance(value, bool):
                field.set_checked(value)
            elif field.evaluate("field => field.tagName") == "SELECT":
                field.select_option(value)
            else:
                field.fill(str(value))
                field.blur()
                if self.page.context.browser.browser_type.name == "firefox":
                    # Playwright fills a field by script there, so blurring fires no event.
                    field.dispatch_event("change")

    def choose_files(self, button, paths):
        """Select `paths` in the file chooser of the locator `button`."""
        button.locator("xpath=following-sibling::input").set_input_files(paths)

    def upload_into_field(self, label, path):
        self.reveal_field(label)
        self.choose_files(self.page.get_by_role("button", name=f"Upload {label.lower()}"), path)
        self.page.locator("option:checked", has_text=path.name).wait_for(state="attached")

    def read_form_error(self):
        """Return the form's error. Chromium logs the 4xx response that caused it."""
        text = self.page.locator("form").get_by_role("alert").inner_text()
        self.ignore_failed_requests()
        return text

    def ignore_failed_requests(self):
        errors = self.page.errors
        errors[:] = [error for error in errors if not error.startswith("Failed to load resource")]

    def start_job(self, submit_label, confirm_label=None):
        """Submit the form, and return the id of the new job."""
        previous_url = get_url(self.page)
        self.click_button(submit_label)
        if confirm_label:
            self.page.locator("dialog").get_by_role("button", name=confirm_label).click()
        self.page.wait_for_function("url => location.href !== url", arg=previous_url)
        return parse_qs(get_url(self.page).partition("?")[2])["job"][0]

    def complete_job(self, submit_label, confirm_label=None):
        """Submit the form, wait until the page shows the result, and return the stored one."""
        return self.wait_for_result(self.start_job(submit_label, confirm_label))

    def wait_for_result(self, job_id):
        job = self.server.wait_for_job(job_id)
        assert job["status"] == "finished", job
        self.page.locator(f".job[data-job='{job_id}'] h2 .badge.good").wait_for()
        return self.server.http.get(f"/v1/jobs/{job_id}/result").json()

    def get_last_request(self):
        """Return the stored request of the newest job."""
        job_id = self.server.http.get("/v1/jobs").json()["items"][0]["id"]
        return self.server.http.get(f"/v1/jobs/{job_id}").json()["request"]

    def wait_for_run_id(self):
        self.page.wait_for_function("() => location.hash.startsWith('#/runs/')")
        return unquote(get_url(self.page).partition("#/runs/")[2].split("/")[0].split("?")[0])

    def download_file(self, name, directory):
        with self.page.expect_download() as download:
            self.page.get_by_role("button", name=name).click()
        download.value.save_as(directory / name)
        return directory / name
