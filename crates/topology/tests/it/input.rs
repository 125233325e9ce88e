//! Files as people save them, and files that are too much.

use std::fs;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use topology::{MAX_BLOCKS, MAX_BYTES, MAX_FILES, SshTarget};

use crate::support::*;

const BLOCKS: [&str; 5] = [
    "[cluster]\ndistribution = \"k3s\"\ntopology = \"k8s-multi\"\nversion = \"v1.33.4\"\n",
    "[workers]\nmemory = \"8GiB\"\ntaints = [\"a=b:NoSchedule\"]\n",
    "[node.worker-1]\ncpus = 4\n",
    "[node.nuc]\nrole = \"worker\"\n",
    "[kubelet]\ntext = \"\"\"a\nb\"\"\"\n",
];

#[test]
fn spelling_does_not_change_the_meaning() {
    let clean = BLOCKS.concat();
    let expected = meaning(load(&clean).unwrap());
    let sizes = ["8G", "8GB", "8Gi", "8 gib", " 8 GB ", "8192MiB", "8.0G", "8\u{a0}GB"].map(|size| ("8GiB", size));
    let others = [
        ("\n", "\r\n"),
        ("[cluster]", "\u{feff}[cluster]"),
        ("k3s", "K3s"),
        ("k8s-multi", " K8S-Multi "),
        ("v1.33.4", "1.33.4"),
        ("NoSchedule", "noschedule"),
        ("cpus = 4", "cpus = 0x4"),
    ];
    for (from, to) in sizes.into_iter().chain(others) {
        assert_eq!(meaning(load(&clean.replace(from, to)).unwrap()), expected, "{to:?}");
    }
}

#[test]
fn the_name_comes_from_the_file_where_it_can() {
    let text = kubeadm("k8s-single", "");
    let root = tree(&[("Shed.toml", &text), ("my lab.toml", &text)]);
    assert_eq!(load_in(&root, "Shed.toml").unwrap().name.as_str(), "shed");
    assert!(load_in(&root, "my lab.toml").unwrap_err().contains("cluster: name is required, because \"my lab\""));
}

#[test]
fn what_cannot_be_read_says_why() {
    let root = tree(&[("empty/README.md", "")]);
    let utf16: Vec<_> = "\u{feff}[cluster]".encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(root.path().join("wide.toml"), utf16).unwrap();
    for (lab, cause) in [("wide.toml", "save it as UTF-8"), ("empty", "no .toml file"), ("gone.toml", "No such file")] {
        let error = load_in(&root, lab).unwrap_err();
        assert!(error.starts_with(&format!("{lab}: cannot be read")) && error.contains(cause), "{error}");
    }
}

#[test]
fn what_a_word_processor_typed_is_named() {
    for line in ["name =\u{a0}'a'", "name\u{a0}= 'a'", "name = “a”"] {
        let error = load(&kubeadm("k8s-single", line)).unwrap_err();
        assert!(error.contains("no-break space or a curly quote"), "{error}");
    }
}

#[test]
fn limits_are_enforced() {
    let single = |rest: &str| kubeadm("k8s-single", rest);
    let full = single(&"#".repeat(MAX_BYTES - single("").len()));
    assert!(load(&full).is_ok());
    assert!(load(&format!("{full}#")).unwrap_err().contains("at most 4096 KiB"));
    assert!(load_in(&tree(&[("l/a.toml", &full), ("l/b.toml", "#")]), "l").unwrap_err().contains("at most 4096 KiB"));

    let nested = |depth| load(&single(&format!("[kubelet]\na = {}{}", "[".repeat(depth), "]".repeat(depth))));
    assert!(nested(30).is_ok());
    assert!(nested(40).unwrap_err().contains("limit of 32 levels"));
    assert!(nested(100_000).unwrap_err().contains("not valid TOML"));

    let names: Vec<_> = (0..=MAX_FILES).map(|n| format!("l/{n}.toml")).collect();
    let files: Vec<_> = names.iter().map(|name| (name.as_str(), "")).collect();
    assert!(load_in(&tree(&files), "l").unwrap_err().contains("at most 256 files"));

    let blocks: String = (0..MAX_BLOCKS).map(|n| format!("[node.n{n}]\n")).collect();
    assert_eq!(load(&single(&blocks)).unwrap_err(), "acme.toml: a lab has at most 20000 blocks");

    let keys: String = (0..150).map(|n| format!("key{n} = 1\n")).collect();
    assert!(load(&single(&keys)).unwrap_err().ends_with("and 50 more"));
}

#[test]
fn ssh_targets_round_trip_or_are_refused() {
    for text in ["nuc", "root@10.0.0.1", "a.b@NUC.lan:2222", "[fd00::1]", "me@[fd00::1]:22", "me@corp@nuc"] {
        assert_eq!(text.parse::<SshTarget>().unwrap().to_string(), text);
    }
    for text in
        ["", "@a", "a@", "-a", "-a@b", "a@-b", "a b", "a\nb", "$(id)", "a:0", "a:65536", "fd00::1", "10.0.0.256"]
    {
        assert!(text.parse::<SshTarget>().is_err(), "{text:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn order_and_files_never_matter(
        blocks in Just(BLOCKS.to_vec()).prop_shuffle(),
        homes in prop::array::uniform5(0..3_usize),
    ) {
        let mut texts = [const { String::new() }; 3];
        for (block, home) in blocks.into_iter().zip(homes) {
            texts[home].push_str(block);
        }
        let [a, b, c] = &texts;
        let root = tree(&[("acme/a.toml", a), ("acme/b.toml", b), ("acme/c.toml", c), ("acme/.#a.toml", "lock")]);
        prop_assert_eq!(meaning(load_in(&root, "acme").unwrap()), meaning(load(&BLOCKS.concat()).unwrap()));
    }

    #[test]
    fn a_damaged_file_loads_or_names_its_place(at in 0..BLOCKS.concat().len(), damage in "[\\[\\]{}\"'=.,é\n 0-9a-z]{1,4}") {
        let mut text = BLOCKS.concat();
        text.replace_range(at..=at, &damage);
        if let Err(errors) = load(&text) {
            prop_assert!(errors.starts_with("acme.toml:"), "{errors}");
        }
    }
}
