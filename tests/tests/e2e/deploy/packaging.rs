//! The image, the crates, the kubectl plugin and the workflows. `make check-install` covers `cargo install` itself.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use slicekeeper_e2e::{Program, Run, Value, World, built, repository, slicekeeper, tool};
use slicekeeper_sandbox::process::{Process, ScratchDir};
use slicekeeper_sandbox::programs::search_path;

use super::{documents, only, read, script, slice};

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_image_runs_the_operator_without_root_and_carries_ca_roots() {
    let programs = [Program::Buildah, Program::Netavark];
    let world = World::builder().no_operator().start().await;
    let dir = world.dir().to_str().unwrap();
    let archive = format!("{dir}/image.tar");
    let made =
        Run::new(script("image", &programs).await).args(&[built("slicekeeper").to_str().unwrap(), &archive]).await;
    let deployment = only(&documents(&read("deploy/operator.yaml")), "Deployment").clone();
    let name = deployment["spec"]["template"]["spec"]["containers"][0]["image"].as_str().unwrap();
    assert!(made.starts_with(&format!("{name} ")), "{made}");

    let buildah = async |args: &[&str]| {
        let mut command = script("buildah", &programs).await;
        command.arg(dir).args(args);
        command
    };
    // buildah's default limits are higher than many machines allow.
    let limits = ["--ulimit=nproc=8192:8192", "--ulimit=nofile=1024:1024"];
    Run::new(buildah(&["from", "--name=it"]).await).args(&limits).args(&[&format!("docker-archive:{archive}")]).await;
    let image: Value = serde_json::from_str(&Run::new(buildah(&["inspect", "it"]).await).await).unwrap();
    let config = &image["OCIv1"]["config"];
    assert_eq!(config["User"], "65532:65532");

    let roots = config["Env"].as_array().unwrap().iter().find_map(|it| it.as_str()?.strip_prefix("SSL_CERT_FILE="));
    let root = PathBuf::from(Run::new(buildah(&["mount", "it"]).await).await.trim());
    let bundle = fs::read_to_string(root.join(&roots.unwrap()[1..])).unwrap();
    assert!(bundle.matches("BEGIN CERTIFICATE").count() > 50);

    let kubeconfig = world.kubectl_as_operator(&["config", "view", "--flatten"]).await;
    for (name, text) in [("kubeconfig", kubeconfig.as_str()), ("token", "for-the-emulator")] {
        fs::write(root.join(name), text).unwrap();
        fs::set_permissions(root.join(name), Permissions::from_mode(0o644)).unwrap();
    }
    let mut run = buildah(&["run", "--isolation=chroot", "--network=host", "--env=KUBECONFIG=/kubeconfig"]).await;
    run.args(["it", "--", config["Entrypoint"][0].as_str().unwrap(), "run", "--project=demo-project"]);
    run.args(["--gcp-token-file=/token", "--gcp-endpoint", world.google.endpoint()]);
    world.access().confine(&mut run);
    let container = Process::spawn(&run, &world.dir().join("container.log")).unwrap();

    world.apply(&slice("trainer", "spot: {}")).await;
    container.until_ready(|| async { world.get("tpuslice/trainer").await.is_ready() }).await.unwrap();
}

/// The source files of a program, as cargo noted them when it built it.
fn sources(program: &str) -> Vec<PathBuf> {
    let rule = fs::read_to_string(built(program).with_extension("d")).unwrap().replace("\\ ", "\0");
    rule.split_whitespace().skip(1).map(|path| fs::canonicalize(path.replace('\0', " ")).unwrap()).collect()
}

#[tokio::test]
async fn every_file_that_the_programs_are_built_from_is_in_a_package() {
    let mut packaged = Vec::new();
    for dir in fs::read_dir(repository().join("crates")).unwrap().map(|entry| entry.unwrap().path()) {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.current_dir(&dir).args(["package", "--list", "--allow-dirty", "--offline"]);
        let dir = fs::canonicalize(dir).unwrap();
        packaged.extend(Run::new(cargo).await.lines().map(|file| dir.join(file)));
    }

    let mut needed = [sources("slicekeeper"), sources("slicekeeper-sandbox")].concat();
    assert!(needed.iter().any(|file| file.ends_with("demo/job.yaml")));
    needed.retain(|file| !packaged.contains(file));
    assert!(needed.is_empty(), "no package holds {needed:#?}");
}

#[tokio::test]
async fn kubectl_runs_and_completes_the_plugin_away_from_the_checkout() {
    let bin = ScratchDir::new().unwrap();
    for name in ["slicekeeper", "kubectl-slicekeeper", "kubectl_complete-slicekeeper"] {
        // By another process: a file that this one has open for writing while a test forks cannot be run.
        Run::new(Command::new("cp")).args(&[built(name).to_str().unwrap(), bin.path().to_str().unwrap()]).await;
    }
    let kubectl = async |args: &[&str]| {
        let kubectl = tool(Program::Kubectl).await.env("KUBECONFIG", "/dev/null");
        kubectl.env("PATH", search_path([bin.path()]).unwrap()).args(args).output().await
    };

    assert!(kubectl(&["slicekeeper", "crds"]).await.stdout == read("deploy/crds.yaml"));
    let misuse = kubectl(&["slicekeeper", "plan"]).await;
    assert!(misuse.code == Some(2) && misuse.stderr.contains("Usage: kubectl slicekeeper plan"), "{misuse:?}");
    for (words, offered) in [
        (&["expl"][..], "explain\n:4\n"),
        (&["run", "--leader"], "--leader-elect\n:4\n"),
        (&["plan", "-o", "j"], "json\n:4\n"),
        (&["plan", "-f", ""], ":0\n"),
    ] {
        assert_eq!(kubectl(&[&["__complete", "slicekeeper"], words].concat()).await.stdout, offered);
    }
}

#[tokio::test]
async fn bash_completes_a_command() {
    let completions = slicekeeper(&["completions", "bash"]).await;
    let press_tab = "COMP_WORDS=(slicekeeper expl); COMP_CWORD=1; _slicekeeper slicekeeper expl slicekeeper";

    let offered = Run::new(Command::new("bash")).stdin(&format!("{completions}\n{press_tab}; echo ${{COMPREPLY[*]}}"));
    assert_eq!(offered.await, "explain\n");
}

#[tokio::test]
async fn the_workflows_pass_actionlint() {
    let workflows = [".github/workflows/test.yaml", ".github/workflows/release.yaml"];

    assert_eq!(tool(Program::Actionlint).await.args(&workflows).await, "");
}
