"""The `mlflow` logger against a real server, with a proxy in between for the faults."""

import base64
import json
import re
import shutil
from dataclasses import replace

import pytest
from support import proxy as faults
from support.host import Host, wait_until
from support.loopback import Reply, json_reply
from support.mlflow_server import MlflowServer
from support.proxy import Proxy
from support.s3_server import S3Server
from support.small_run import STEPS, SmallRun, files_below
from support.web_server import Certificate

NOWHERE = "http://127.0.0.1:1"
SMALL = {"model.plugin": "mlp", "run.threads": 1}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with MlflowServer(tmp_path_factory.mktemp("mlflow")) as running:
        yield running


def tracked(uri, experiment="any", **options):
    options = {
        "timeout": "200s",
        "final_wait": "200s",
        "uri": uri,
        "experiment": experiment,
    } | options
    return (
        SMALL
        | {"run.loggers": "jsonl, file, mlflow"}
        | {f"logger.mlflow.{key}": value for key, value in options.items()}
    )


def steps(run, metric="train/loss"):
    return [step for step, _ in run.history(metric)]


def test_settings_metrics_and_the_model_arrive(run, server):
    name = "Zoë's trials & errors/1"
    env = {"MLFLOW_TRACKING_URI": f"{server.endpoint}/", "MLFLOW_EXPERIMENT_NAME": name}
    long = "é" * 4000
    settings = tracked("", "", username=f"x{long}")
    assert "the logger" not in run.train(settings, env=env).stderr

    (found,) = server.runs(name)
    assert (found.info["run_name"], found.info["status"]) == ("run", "FINISHED")
    assert found.info["start_time"] <= found.info["end_time"]
    assert (found.params["optimizer.lr"], found.params["run.seed"]) == ("0.05", "42")
    assert found.params["logger.mlflow.username"] == f"x{long[:2999]}"
    for metric in "train/loss", "train/lr", "eval/accuracy", "eval/samples":
        assert found.history(metric) == list(run.output.metric(metric).items())
    assert found.artifact("model.safetensors") == run.output.model_bytes()

    shutil.rmtree(run.output.path)  # the same name and settings, but another run
    run.train(settings, env=env)
    assert [steps(each) for each in server.runs(name)] == 2 * [list(range(1, STEPS + 1))]


def test_one_run_across_two_kills_on_three_machines(run, server, tmp_path_factory):
    """The first kill leaves the server ahead of the checkpoint, and the second behind it."""
    server.experiment("kills")
    course = {"run.duration": "5ep", "checkpoint.async": "false"}
    whole = run.named("whole", SMALL | course)
    with S3Server() as bucket, Proxy(bucket.endpoint) as store, Proxy(server.endpoint) as tracker:
        settings = tracked(tracker.endpoint, "kills") | course | bucket.settings_through(store)
        settings["run.output"] = bucket.url

        def kill_while_saving(step, condition):
            stuck = store.rule(faults.stall, "PUT", f"-ba{step}-")
            with Host(tmp_path_factory.mktemp("machine")) as machine:
                SmallRun(machine).start(settings, env=bucket.env)
                wait_until(lambda: stuck.hits and condition())
            store.clear()

        kill_while_saving(6, lambda: any(6 in steps(r, "eval/loss") for r in server.runs("kills")))
        tracker.rule(faults.answer(503))
        kill_while_saving(12, lambda: True)
        assert steps(server.runs("kills")[0]) == list(range(1, 7))
        tracker.clear()
        assert "at step 9" in run.train(settings, env=bucket.env).stderr

    (found,) = server.runs("kills")
    assert (found.info["status"], found.tags["trainhost.attempt"]) == ("FINISHED", "3")
    for metric in "train/loss", "eval/loss":
        assert found.history(metric) == list(whole.metric(metric).items())
    assert found.artifact("model.safetensors") == whole.model_bytes()


def test_a_stop_and_a_longer_duration_go_on_in_the_same_run(run, server):
    settings = tracked(server.endpoint, "longer")
    run.train(settings | {"run.stop_after": "2ba"}, status=75)
    assert server.runs("longer")[0].info["status"] == "KILLED"
    run.train(settings)
    assert "the logger" not in run.train(settings | {"run.duration": "3ep"}).stderr
    (found,) = server.runs("longer")
    assert steps(found) == list(range(1, 10))
    assert (found.params["run.duration"], found.tags["attempt3.run.duration"]) == ("2ep", "3ep")
    assert found.artifact("model.safetensors") == run.output.model_bytes()


def test_a_divergence_fails_the_run_that_the_environment_names(run, server):
    made = server.post("runs/create", experiment_id=server.experiment("given"), start_time=1)
    env = {"MLFLOW_RUN_ID": made["run"]["info"]["run_id"]}
    settings = tracked(server.endpoint) | {"optimizer.lr": 1e30, "checkpoint.every": "never"}
    assert "diverged" in run.train(settings, env=env, status=1).stderr
    (found,) = server.runs("given")
    assert found.info["status"] == "FAILED"
    assert found.history("train/loss")[-1][1] == "NaN"


def test_lost_replies_double_nothing(run, server):
    with Proxy(server.endpoint) as proxy:
        rules = [
            proxy.rule(faults.lose_reply, "POST", "runs/create", times=1),
            proxy.rule(faults.fail_after_effect, "POST", "log-batch", skip=1, times=1),
            proxy.rule(faults.answer(503), "PUT", times=1),
        ]
        assert "dropped" not in run.train(tracked(proxy.endpoint, "lossy")).stderr
    assert [rule.hits for rule in rules] == [1, 1, 1]
    (found,) = server.runs("lossy")
    assert steps(found) == list(range(1, STEPS + 1))
    assert found.artifact("model.safetensors") == run.output.model_bytes()


def test_settings_that_are_refused_cost_no_metrics(run, server):
    """Other releases and hosted servers take shorter values, or fewer."""

    def refuse_parameters(request, forward):
        refusal = {"error_code": "INVALID_PARAMETER_VALUE", "message": "exceeded length limit"}
        return json_reply(refusal, 400) if b"optimizer.lr" in request.body else forward(request)

    with Proxy(server.endpoint) as proxy:
        proxy.rule(refuse_parameters, "POST", "log-batch")
        said = run.train(tracked(proxy.endpoint, "strict")).stderr
    assert re.search("1 of the settings were refused, first optimizer.lr: .*length limit", said)
    (found,) = server.runs("strict")
    assert (found.params["optimizer.momentum"], found.params["run.seed"]) == ("0.9", "42")
    assert (found.info["status"], steps(found)) == ("FINISHED", list(range(1, STEPS + 1)))


def test_gitlab_ignores_the_filter_and_keeps_artifacts_in_packages(run, server):
    packages = {}

    def search(request, forward):
        asked = json.loads(request.body) | {"filter": "", "max_results": 1}
        request.headers.replace_header("Content-Length", str(len(json.dumps(asked))))
        return relocate(replace(request, body=json.dumps(asked).encode()), forward)

    def relocate(request, forward):
        folder = f"http://{request.headers['Host']}/packages".encode()
        return Reply(200, forward(request).body.replace(b"mlflow-artifacts:", folder))

    def store(request, forward):
        packages[request.path] = request.headers["Authorization"], request.body
        return json_reply({"message": "201 Created"}, 201)

    with Proxy(server.endpoint) as proxy:
        proxy.rule(search, "POST", "runs/search")
        proxy.rule(relocate, "POST", "runs/create")
        proxy.rule(store, "PUT", "^/packages/")
        settings = tracked(proxy.endpoint, "gitlab", token="access-token")
        run.train(settings | {"run.stop_after": "4ba"}, status=75)
        other = run.named("other", settings | {"run.seed": 1})
        run.train(settings)
    found = {one.info["run_name"]: one.history("train/loss") for one in server.runs("gitlab")}
    outputs = {"other": other, "run": run.output}
    assert found == {name: list(one.metric("train/loss").items()) for name, one in outputs.items()}
    assert len(server.runs("gitlab")) == 2
    assert [*packages.values()] == [
        ("Bearer access-token", o.model_bytes()) for o in outputs.values()
    ]


def test_a_server_that_has_moved_is_followed_but_only_its_own_origin_gets_the_token(run, server):
    def moved(status, origin):
        return lambda request, forward: Reply(
            status, headers={"Location": origin + request.target.removeprefix("/old")}
        )

    with Proxy(NOWHERE) as first, Proxy(server.endpoint) as second:
        first.rule(moved(301, ""), path="^/old")
        first.rule(moved(308, second.endpoint))
        settings = tracked(f"{first.endpoint}/old", "moved", token="access-token")
        assert "the logger" not in run.train(settings).stderr
        assert {one.headers["Authorization"] for one in first.records} == {"Bearer access-token"}
        assert {one.headers["Authorization"] for one in second.records} == {None}
        first.clear()
        first.rule(moved(307, "/old"))
        assert "redirected more than" in run.train(settings | {"run.name": "circle"}).stderr
    assert server.runs("moved")[0].artifact("model.safetensors") == run.output.model_bytes()


def test_databricks_names_experiments_by_paths(run, server):
    def want_path(request, forward):
        message = "An experiment name must be an absolute path within the Databricks workspace"
        refusal = json_reply({"error_code": "INVALID_PARAMETER_VALUE", "message": message}, 400)
        return forward(request) if json.loads(request.body)["name"][0] == "/" else refusal

    with Proxy(server.endpoint) as proxy:
        proxy.rule(want_path, "POST", "experiments/create")
        run.train(tracked(proxy.endpoint, ""))
        said = run.train(tracked(proxy.endpoint, "plain") | {"run.name": "other"}).stderr
    assert len(server.runs("/Shared/trainhost")) == 1
    assert "set `experiment` to a path" in said


def test_a_server_that_takes_artifacts_only_by_presigned_urls(run, server):
    message = "Upgrade your MLflow client to a version with presigned-only artifact support"
    refusal = json.dumps({"error_code": "PERMISSION_DENIED", "message": message}).encode()
    sent = []

    def keep(request, forward):
        sent.append(request)
        return Reply(200, b"{}", {"ETag": '"tag"'})

    with Proxy(server.endpoint) as proxy, Proxy(NOWHERE) as bucket:
        grant = {"url": f"{bucket.endpoint}/a?signed", "part_number": 1, "headers": {"x-a": "b"}}
        begun = json.dumps({"upload_id": "id", "credentials": [grant]}).encode()
        proxy.rule(faults.answer(403, refusal), "PUT")
        proxy.rule(faults.answer(200, begun), "POST", "mpu/create/")
        proxy.rule(keep, "POST", "mpu/")
        bucket.rule(faults.answer(503), times=1)
        bucket.rule(keep)
        said = run.train(tracked(proxy.endpoint, "presigned", token="access-token")).stderr
    assert "the model was not sent" not in said
    abort, part, completion = sent
    assert ("/mpu/abort/" in abort.path, "/mpu/complete/" in completion.path) == (True, True)
    assert (part.headers["x-a"], part.headers["Authorization"]) == ("b", None)
    assert part.body == run.output.model_bytes()
    parts = [{"part_number": 1, "etag": '"tag"', "url": grant["url"]}]
    assert json.loads(completion.body) == {
        "path": "model.safetensors",
        "upload_id": "id",
        "parts": parts,
    }


def test_a_host_name_that_the_server_does_not_allow_is_not_blamed_on_the_token(run, server):
    def rename(request, forward):
        request.headers.replace_header("Host", "mlflow.invalid:5000")
        return forward(request)

    with Proxy(server.endpoint) as proxy:
        proxy.rule(rename)
        assert "the server's --allowed-hosts" in run.train(tracked(proxy.endpoint)).stderr


def test_many_rows_are_cut_into_batches_also_when_catching_up(run, server):
    settings = {"run.duration": "450ba", "eval.every": "450ba", "checkpoint.every": "450ba"}
    settings |= {"model.hidden": 4}
    run.train(tracked(NOWHERE) | settings | {"run.stop_after": "225ba"}, status=75)
    run.train(tracked(server.endpoint, "many") | settings)
    assert server.runs("many")[0].history("train/loss") == list(
        run.output.metric("train/loss").items()
    )


def test_the_model_goes_to_an_experiments_bucket_but_to_no_local_path(run, server):
    with S3Server() as bucket:
        server.experiment("bucket", artifact_location=bucket.url)
        run.train(tracked(server.endpoint, "bucket") | bucket.settings, env=bucket.env)
        uri = server.runs("bucket")[0].info["artifact_uri"]
        assert bucket.read(f"{uri}/model.safetensors") == run.output.model_bytes()

    server.experiment("local", artifact_location=str(run.folder / "artifacts"))
    said = run.train(tracked(server.endpoint, "local") | {"run.name": "local"}).stderr
    assert "the model was not sent: the server keeps artifacts at" in said
    assert server.runs("local")[0].info["status"] == "FINISHED"
    assert not (run.folder / "artifacts").exists()


def test_a_bucket_that_refuses_the_model_gets_only_its_stores_tries(run, server):
    server.experiment("busy bucket", artifact_location="s3://bucket/artifacts")
    with Proxy(NOWHERE) as bucket:
        bucket.rule(faults.answer(503))
        store = {"endpoint": bucket.endpoint, "credentials": "anonymous", "retries": 1}
        settings = {f"store.s3.{key}": value for key, value in store.items()}
        said = run.train(tracked(server.endpoint, "busy bucket") | settings).stderr
    assert "the model was not sent" in said
    assert len(bucket.requests("PUT")) == 2


def test_tls_is_verified_and_the_token_stays_secret(run, server):
    certificate, token = Certificate(run.folder), "very-secret-token"
    with Proxy(server.endpoint, tls=certificate.context) as proxy:
        settings = tracked(proxy.endpoint, "tls", token=token)
        assert "is not trusted" in run.train(settings | {"run.name": "wary"}).stderr
        assert proxy.requests() == []
        run.train(settings, env={"MLFLOW_TRACKING_SERVER_CERT_PATH": str(certificate.bundle)})
        assert {one.headers["Authorization"] for one in proxy.requests()} == {f"Bearer {token}"}
    (found,) = server.runs("tls")
    assert token not in json.dumps([found.params, found.tags])
    assert found.info["status"] == "FINISHED"


def dropped(said):
    found = re.search(r"dropped (\d+) rows of metrics, from step (\d+) to (\d+)", said)
    return tuple(map(int, found.groups()))


@pytest.mark.sanitized
def test_a_refusal_that_echoes_the_password_does_not_show_it(run):
    password = "correct horse"
    basic = base64.b64encode(f"ann:{password}".encode()).decode()
    with Proxy(NOWHERE) as proxy:
        proxy.rule(faults.answer(401, f"neither {password} nor {basic} will do".encode()))
        env = {"MLFLOW_TRACKING_USERNAME": "ann", "MLFLOW_TRACKING_PASSWORD": password}
        said = run.train(tracked(proxy.endpoint), env=env).stderr
        assert [one.headers["Authorization"] for one in proxy.requests()] == [f"Basic {basic}"]
    assert "HTTP 401 (neither *** nor *** will do); check MLFLOW_TRACKING_TOKEN" in said
    assert dropped(said) == (STEPS + 2, 1, STEPS)
    for name in files_below(run.output.path):
        assert password.encode() not in (run.output.path / name).read_bytes()


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (faults.stall, "did not finish within final_wait"),
        (faults.answer(503), "HTTP 503"),
        (faults.html_page, "Sign in to the guest network"),
        (faults.answer(200, b"{}"), "names no run"),
        (faults.answer(404), "check that `uri` is MLflow's"),
    ],
)
def test_a_server_that_fails_costs_only_its_metrics(run, fault, cause):
    """A training step that waited for the stalled request would outlast the test's limit."""
    wait = "0.2s" if fault is faults.stall else "200s"
    with Proxy(NOWHERE) as proxy:
        proxy.rule(fault)
        said = run.train(tracked(proxy.endpoint, timeout="1h", final_wait=wait)).stderr
    assert cause in said
    assert dropped(said) == (STEPS + 2, 1, STEPS)
    assert run.output.summary()["steps"] == STEPS
    assert "dropped 8 rows" in next((run.output.path / "logs").iterdir()).read_text()


@pytest.mark.sanitized
@pytest.mark.parametrize("uri", ["", "databricks", "sqlite:///a.db", "http://ann:secret99@[::1]:1"])
def test_a_uri_that_is_no_servers_is_refused(run, uri):
    said = run.train(tracked(uri), status=2).stderr
    assert "[logger.mlflow]: `uri`, or else MLFLOW_TRACKING_URI, must look like" in said
    assert "secret99" not in said + (run.output.path / "config.ini").read_text()


def test_it_passes_the_conformance_suite(host, server):
    settings = {"logger.mlflow.uri": server.endpoint, "logger.mlflow.experiment": "selftest"}
    host.run("selftest", "logger_mlflow", settings=settings)
    assert server.runs("selftest")
