//! The parts of a workload's pod.

use std::str::FromStr;

use serde_json::{Value, json};

use crate::apps::field::{
    AbsolutePath, Amounts, DataKey, ObjectName, OrTable, Port, PortName, PortNumber, PortRef, Scalar,
};
use crate::read::{At, Int, Report, block, text_field};

block! {
    pub struct ContainerPort {
        /// The port in the container.
        port: Port,
        /// A name for Services and probes to use.
        name: Option<PortName>,
        /// A port of the node that leads here.
        host_port: Option<PortNumber>,
    }

    pub struct KeyOf {
        /// A Secret's name.
        secret: Option<ObjectName>,
        /// A ConfigMap's name.
        config_map: Option<ObjectName>,
        /// The key in it.
        key: DataKey,
    }

    pub struct Mount {
        /// Where it appears in the container. With no source, it is an empty folder that goes with the pod.
        path: AbsolutePath,
        /// A volume's name.
        volume: Option<ObjectName>,
        /// A ConfigMap's name. Each key is a file.
        config_map: Option<ObjectName>,
        /// A Secret's name. Each key is a file.
        secret: Option<ObjectName>,
        /// A path on the node.
        host_path: Option<AbsolutePath>,
        /// One file or folder of the source, in place of all of it.
        sub_path: Option<String>,
        /// Whether writing is refused.
        read_only: bool = false,
    }

    pub struct Probe {
        /// A path that must answer a GET.
        http: Option<AbsolutePath>,
        /// A command that must succeed.
        command: Option<Vec<Scalar>>,
        /// The port for `http`. With neither `http` nor `command`, it must accept a connection. Default: the first.
        port: Option<PortRef>,
        /// How long to wait before the first try.
        initial_delay_seconds: Option<Int<1, 86400>>,
        /// The time between tries. Default: 10.
        period_seconds: Option<Int<1, 86400>>,
        /// How long a try may take. Default: 1.
        timeout_seconds: Option<Int<1, 86400>>,
        /// How many tries in a row must fail. Default: 3.
        failure_threshold: Option<Int<1, 10000>>,
    }

    pub struct Resources {
        /// What is set aside for it, such as `{ cpu = "100m", memory = "128MiB" }`.
        requests: Amounts,
        /// The most that it may use.
        limits: Amounts,
    }
}

impl OrTable<Port, ContainerPort> {
    pub fn in_full(&self) -> ContainerPort {
        match self {
            Self::Short(port) => ContainerPort { port: *port, name: None, host_port: None },
            Self::Table(port) => port.clone(),
        }
    }
}

impl ContainerPort {
    pub fn to_json(&self) -> Value {
        json!({
            "containerPort": self.port.number,
            "protocol": self.port.protocol.as_str(),
            "name": self.name,
            "hostPort": self.host_port.map(|port| port.0),
        })
    }
}

pub fn variable(name: &DataKey, value: &At<OrTable<Scalar, KeyOf>>, report: &mut Report) -> Option<Value> {
    let from = match &value.value {
        // The API server drops an empty value, which would then always look changed.
        OrTable::Short(text) => {
            return Some(json!({ "name": name, "value": Some(text).filter(|it| !it.0.is_empty()) }));
        }
        OrTable::Table(KeyOf { secret: Some(name), config_map: None, key }) => {
            json!({ "secretKeyRef": { "name": name, "key": key } })
        }
        OrTable::Table(KeyOf { secret: None, config_map: Some(name), key }) => {
            json!({ "configMapKeyRef": { "name": name, "key": key } })
        }
        OrTable::Table(_) => return report.refuse(&value.place, "expects either `secret` or `config_map`"),
    };
    Some(json!({ "name": name, "valueFrom": from }))
}

/// `secret.NAME` or `config_map.NAME`.
#[derive(Debug, Clone)]
pub struct EnvFrom(pub Value);

impl FromStr for EnvFrom {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('.') {
            Some(("secret", name)) => Ok(Self(json!({ "secretRef": { "name": name.parse::<ObjectName>()? } }))),
            Some(("config_map", name)) => Ok(Self(json!({ "configMapRef": { "name": name.parse::<ObjectName>()? } }))),
            _ => Err("it is secret.NAME or config_map.NAME"),
        }
    }
}

text_field!(EnvFrom, { "title": "secret.NAME or config_map.NAME", "pattern": r"^(secret|config_map)\." });

impl At<Mount> {
    /// A pod's volume, without its name. A mount with no source has a null one.
    pub fn source(&self, report: &mut Report) -> Option<Value> {
        let sources = [
            self.volume.as_ref().map(|name| json!({ "persistentVolumeClaim": { "claimName": name } })),
            self.config_map.as_ref().map(|name| json!({ "configMap": { "name": name } })),
            self.secret.as_ref().map(|name| json!({ "secret": { "secretName": name } })),
            self.host_path.as_ref().map(|path| json!({ "hostPath": { "path": path } })),
        ];
        if self.sub_path.as_ref().is_some_and(|path| path.starts_with('/') || path.split('/').any(|it| it == "..")) {
            report.error(&self.place.child("sub_path"), "must be a relative path without `..`");
        }
        let mut sources = sources.into_iter().flatten();
        match (sources.next(), sources.next()) {
            (source, None) => Some(source.unwrap_or_default()),
            _ => report.refuse(&self.place, "takes one of `volume`, `config_map`, `secret` and `host_path`"),
        }
    }
}

impl At<Probe> {
    pub fn to_json(&self, first_port: Option<u32>, report: &mut Report) -> Option<Value> {
        let port = self.port.as_ref().map(|port| port.0.clone()).or(first_port.map(Value::from));
        let mut probe = match (&self.http, &self.command, port) {
            (None, Some(command), _) if self.port.is_none() => json!({ "exec": { "command": command } }),
            (_, Some(_), _) => return report.refuse(&self.place, "takes `command`, or `http` and `port`, not both"),
            (Some(path), None, Some(port)) => json!({ "httpGet": { "path": path, "port": port } }),
            (None, None, Some(port)) => json!({ "tcpSocket": { "port": port } }),
            (_, None, None) => return report.refuse(&self.place, "needs a `port`, since the workload names none"),
        };
        let timing = json!({
            "initialDelaySeconds": self.initial_delay_seconds.map(|it| it.0),
            "periodSeconds": self.period_seconds.map(|it| it.0),
            "timeoutSeconds": self.timeout_seconds.map(|it| it.0),
            "failureThreshold": self.failure_threshold.map(|it| it.0),
        });
        crate::apps::patch(&mut probe, &timing);
        Some(probe)
    }
}

/// `UID` or `UID:GID`.
#[derive(Debug, Clone, Copy)]
pub struct User {
    pub id: u32,
    pub group: Option<u32>,
}

impl crate::read::Field for User {
    fn read(item: &crate::read::Item, report: &mut Report) -> Option<Self> {
        let text = crate::apps::object::plain(&item.to_json());
        let id = |text: &str| text.trim().parse::<i32>().ok().and_then(|id| u32::try_from(id).ok());
        let user = match text.split_once(':') {
            Some((user, group)) => id(user).zip(id(group)).map(|(id, group)| Self { id, group: Some(group) }),
            None => id(&text).map(|id| Self { id, group: None }),
        };
        report.check(&item.place, user.ok_or("expects numbers, such as 1000 or \"1000:1000\""))
    }

    fn schema() -> Value {
        json!({ "type": ["integer", "string"], "title": "UID[:GID]", "minimum": 0, "pattern": "^[0-9]+(:[0-9]+)?$" })
    }
}

#[derive(Debug, Clone)]
pub struct Schedule(pub String);

impl FromStr for Schedule {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const WORDS: [&str; 7] = ["@yearly", "@annually", "@monthly", "@weekly", "@daily", "@midnight", "@hourly"];
        const RANGES: [(u32, u32, &str); 5] = [
            (0, 59, ""),
            (0, 23, ""),
            (1, 31, ""),
            (1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"),
            (0, 6, "sun mon tue wed thu fri sat"),
        ];
        let fits = |(field, (low, high, names)): (&&str, (u32, u32, &str))| {
            let is_bound = |bound: &str| match bound.parse() {
                Ok(number) => (low..=high).contains(&number),
                Err(_) => names.split_whitespace().any(|name| name.eq_ignore_ascii_case(bound)),
            };
            field.split(',').all(|part| {
                let (range, step) = part.split_once('/').unwrap_or((part, "1"));
                let is_range = matches!(range, "*" | "?") || range.splitn(2, '-').all(is_bound);
                is_range && step.parse::<u32>().is_ok_and(|step| step > 0)
            })
        };
        let fields: Vec<_> = text.split_whitespace().collect();
        let valid = WORDS.contains(&text) || (fields.len() == RANGES.len() && fields.iter().zip(RANGES).all(fits));
        let form = "a schedule is minute, hour, day, month and weekday (0 to 6), such as \"30 3 * * *\", or @daily";
        valid.then(|| Self(fields.join(" "))).ok_or(form)
    }
}

text_field!(Schedule, { "title": "cron schedule" });
