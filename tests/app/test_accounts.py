"""Accounts and roles, on every route; and the app behind nginx with TLS, as the manual sets it up."""

import html
import json
import os
import re
import shutil
import socket
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from argon2 import PasswordHasher
from workspaces import NORTH_TEA, Visitor, chromium, decide, lay, serving

import forestock
from forestock.workspace import Workspace, accounts, log

PASSWORD = "correct horse 电池"
ROLES = ("viewer", "planner", "approver")
OF_APPROVERS = {"/orders/approve", "/orders/reopen", "/purchases/send", "/purchases/cancel"}
MANUAL = Path(__file__).parents[2] / "docs" / "workbench-team.md"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = forestock.run(lay(tmp_path_factory.mktemp("made"), model="ets")).space.folder
    with pytest.MonkeyPatch.context() as patch:  # a hash names its own cost, so cheap ones are checked quickly
        patch.setattr(accounts, "_HASHER", PasswordHasher(time_cost=1, memory_cost=64, parallelism=1))
        for role in ROLES:
            forestock.account(folder, name=f"The {role}", role=role, password=PASSWORD)
    return folder


@pytest.fixture
def folder(made, tmp_path):
    return shutil.copytree(made, tmp_path / "workspace")


def logged_in(folder, role):
    visitor = Visitor(folder, name="someone else")
    assert visitor.send("/login/check", account=f"the {role}", password=PASSWORD).status == 200
    return visitor


@pytest.mark.parametrize("role", [None, *ROLES])
def test_each_role_is_refused_what_it_may_not_do_on_every_route(folder, role):
    visitor = logged_in(folder, role) if role else Visitor(folder)
    routes = [route for route in visitor.client.app.routes if not route.path.startswith(("/static", "/login"))]
    assert len(routes) > 40
    for route in routes:
        is_write = "POST" in route.methods
        answer = visitor.ask(route.path, body=b"" if is_write else None)
        if role is None:
            assert answer.status == 401 if is_write else answer.headers["location"].startswith("/login"), route.path
        else:
            is_refused = is_write and (role == "viewer" or (role == "planner" and route.path in OF_APPROVERS))
            assert (answer.status in (401, 403)) == is_refused, route.path
    assert log.latest(Workspace(folder)) == len(ROLES)


def test_the_log_has_the_true_name_and_only_an_approver_undoes_an_approval(folder):
    planner, approver = logged_in(folder, "planner"), logged_in(folder, "approver")
    assert decide(planner, "edit", 60).status == 200 and "Approve ticked" not in planner.ask("/orders").text
    assert decide(approver, "approve").status == 200
    event = planner.ask("/purchases", {"tab": "history"}).field("event")
    assert [one.send("/orders/undo", event=event).status for one in (planner, approver)] == [403, 200]
    names = log.select(Workspace(folder), "SELECT name FROM events WHERE id > ?", len(ROLES))
    assert names == [("The planner",), ("The approver",), ("The approver",)]


def test_a_login_ends_with_time_a_new_password_removal_or_logging_out(folder, monkeypatch):
    viewer, planner, approver, other = (logged_in(folder, role) for role in (*ROLES, "approver"))
    cookie = f"forestock-login={other.client.cookies['forestock-login']}"
    forestock.account(folder, name="The viewer", password="another long password")
    forestock.account(folder, name="The planner", remove=True)
    other.send("/login/end")
    assert [one.ask("/").status for one in (viewer, planner, approver)] == [303, 303, 200]
    assert Visitor(folder).ask("/", cookie=cookie).status == 303

    forestock.account(folder, name="The approver", role="viewer")
    assert approver.send("/start/put-back").status == 403
    with closing(sqlite3.connect(folder / "decisions.sqlite")) as db:
        stored = "\n".join(db.iterdump())
        assert "password'" not in stored and approver.client.cookies["forestock-login"] not in stored
        assert "$argon2id$" in stored
    later = time.time() + 12 * 3600
    with monkeypatch.context() as patch:
        patch.setattr(accounts, "time", type("Clock", (), {"time": lambda: later}))
        assert approver.ask("/").status == 303

    for name in ("The viewer", "The approver"):
        forestock.account(folder, name=name, remove=True)
    assert viewer.ask("/").status == 303  # a running server does not open up


def test_wrong_passwords_lock_a_name_and_a_login_leads_only_to_our_pages(folder):
    visitor = Visitor(folder)
    for wanted, reached in (("/orders?tab=all", "/orders?tab=all"), ("//shop.invalid", "/"), ("/\\shop.invalid", "/")):
        answer = visitor.send("/login/check", account="The planner", password=PASSWORD, next=wanted)
        assert json.loads(answer.body)["go"] == reached
    tries = [visitor.send("/login/check", account="The viewer", password=one).status for one in [*"abcde", PASSWORD]]
    assert tries == [400] * 5 + [429]


def test_the_command_takes_a_password_from_its_input(cli, tmp_path):
    assert "too easy" in cli("account", "--name", "buyer", "--role", "approver", input="short\n", ok=False)
    assert cli("account", "--name", "buyer", "--role", "approver", input=f"{PASSWORD}\n") == "buyer: approver\n"
    assert accounts.log_in(Workspace(tmp_path), "buyer", PASSWORD)


def test_without_accounts_or_a_token_a_proxy_is_turned_away(tmp_path):
    assert Visitor(tmp_path).ask("/start", x_forwarded_proto="https").status == 403


@contextmanager
def nginx(folder, upstream, left_out):
    """With the manual's server block, on a free port of loopback, and with a certificate of its own."""
    if not (program := shutil.which("nginx")) and not os.environ.get("CI"):
        pytest.skip("needs nginx on the PATH")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", "forestock.key"]
    certificate = ["openssl", "req", "-x509", *key, "-out", "forestock.crt", "-subj", "/CN=localhost"]
    subprocess.run(certificate, cwd=folder, check=True, capture_output=True)
    (block,) = re.findall(r"(?s)```nginx\n(.*?)```", MANUAL.read_text("utf-8"))
    changes = {"443 ssl": f"127.0.0.1:{port} ssl", "/etc/ssl": str(folder), "127.0.0.1:8765": upstream}
    for written, here in changes.items():
        assert written in block
        block = block.replace(written, here)
    block = "\n".join(line for line in block.splitlines() if not left_out or left_out not in line)
    scratch = "".join(
        f"{kind}_temp_path {folder}/{kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    alone = f"daemon off; master_process off; pid {folder}/nginx.pid; events {{}}"
    (folder / "nginx.conf").write_text(f"{alone} http {{ access_log off; {scratch} {block} }}")
    with subprocess.Popen([program, "-e", "stderr", "-c", folder / "nginx.conf"]) as process:
        try:
            while not (folder / "nginx.pid").exists():
                assert process.poll() is None
                time.sleep(0.05)
            yield f"https://localhost:{port}"
        finally:
            process.terminate()


@pytest.mark.slow
def test_behind_nginx_with_tls_a_team_logs_in_uploads_and_approves(folder, tmp_path):
    (large := tmp_path / "brands.csv").write_text(
        "product,brand\n" + "tea,Leaf\n" * 200_000
    )  # nginx takes 1 MB unasked
    with serving(folder) as server, chromium() as browser:
        # It also works where the proxy passes on no headers of its own.
        for series, left_out in ((NORTH_TEA, None), (0, "proxy_set_header")):
            (place := tmp_path / f"nginx {series}".replace(" ", "-")).mkdir()
            with (
                nginx(place, server.address, left_out) as address,
                browser.new_context(ignore_https_errors=True) as context,
            ):
                page = context.new_page()
                page.goto(f"{address}/orders?tab=all")
                page.fill("[name=account]", "The approver")
                page.fill("[name=password]", PASSWORD)
                page.keyboard.press("Enter")
                page.wait_for_url(f"{address}/orders?tab=all")
                (cookie,) = context.cookies()
                assert cookie["secure"] and cookie["httpOnly"]
                page.fill(f'[name="quantity.{series}"]', "66")
                page.get_by_role("button", name="Approve ticked").click()
                page.get_by_text("1 line approved.").wait_for()
                assert "The approver" in html.unescape(page.inner_text("#history"))
                if left_out is None:
                    page.goto(f"{address}/start")
                    page.set_input_files("#attributes [type=file]", large)
                    page.get_by_text("What each column is").wait_for()
