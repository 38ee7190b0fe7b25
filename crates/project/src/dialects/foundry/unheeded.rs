//! What is said of the options that only Foundry itself can honour.

use tablemill_model::Location;

/// An option about access is reported for each transform that has it; any other, once.
pub(super) fn note(option: &str, origin: &Location) -> String {
    match option {
        "stop_propagating" | "stop_requiring" | "sever_permissions" => format!(
            "{origin}: markings and permissions are not enforced; whoever can read the store can read this \
             transform's inputs and outputs, and whoever can read a target, what is delivered to it"
        ),
        "run_as_user" => {
            format!("{origin}: `run_as_user` has no effect; every step runs as whoever started Tablemill")
        }
        "cpu_cores" | "memory_mb" | "memory_gb" | "gpu_type" => {
            "resource requests reserve and limit nothing; a transform can use all that this machine has"
                .into()
        }
        "allow_retention" => {
            "`allow_retention` has no effect here; a file deleted from an input is a rewrite of it".into()
        }
        "failure_strategy" | "transaction_limit" => format!("`{option}` of an `Input` has no effect here"),
        _ => format!("`{option}` has no effect here"),
    }
}
