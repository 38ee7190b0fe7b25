//! The Spark profiles of `@configure`.

use tablemill_model::Step;

use crate::spark;

/// Those that a step's own session can take: a profile, a setting and its value.
const SETTINGS: [(&str, &str, &str); 20] = [
    ("ADAPTIVE_DISABLED", "spark.sql.adaptive.enabled", "false"),
    ("ADAPTIVE_ENABLED", "spark.sql.adaptive.enabled", "true"),
    ("ADVISORY_PARTITION_SIZE_MEDIUM", "spark.sql.adaptive.advisoryPartitionSizeInBytes", "128MB"),
    ("ADVISORY_PARTITION_SIZE_LARGE", "spark.sql.adaptive.advisoryPartitionSizeInBytes", "256MB"),
    ("ARROW_DISABLED", "spark.sql.execution.arrow.pyspark.enabled", "false"),
    ("ARROW_ENABLED", "spark.sql.execution.arrow.pyspark.enabled", "true"),
    ("AUTO_BROADCAST_JOIN_DISABLED", "spark.sql.autoBroadcastJoinThreshold", "-1"),
    ("CROSS_JOIN_ENABLED", "spark.sql.crossJoin.enabled", "true"),
    ("LAST_MAP_KEY_WINS", "spark.sql.mapKeyDedupPolicy", "LAST_WIN"),
    ("LEGACY_ALLOW_AMBIGUOUS_SELF_JOIN", "spark.sql.analyzer.failAmbiguousSelfJoin", "false"),
    ("LEGACY_ALLOW_HASH_ON_MAPTYPE", "spark.sql.legacy.allowHashOnMapType", "true"),
    ("LEGACY_ALLOW_NEGATIVE_DECIMAL_SCALE", "spark.sql.legacy.allowNegativeScaleOfDecimal", "true"),
    ("LEGACY_ARRAY_EXISTS_NULL_HANDLING", "spark.sql.legacy.followThreeValuedLogicInArrayExists", "false"),
    ("LEGACY_DATETIME_STRING_COMPARISON", "spark.sql.legacy.typeCoercion.datetimeToString.enabled", "true"),
    ("LEGACY_TIME_PARSER_POLICY", "spark.sql.legacy.timeParserPolicy", "LEGACY"),
    ("SHUFFLE_PARTITIONS_SMALL", "spark.sql.shuffle.partitions", "20"),
    ("SHUFFLE_PARTITIONS_MEDIUM", "spark.sql.shuffle.partitions", "200"),
    ("SHUFFLE_PARTITIONS_LARGE", "spark.sql.shuffle.partitions", "2000"),
    ("SHUFFLE_PARTITIONS_EXTRA_LARGE", "spark.sql.shuffle.partitions", "20000"),
    ("TIME_PARSER_POLICY_CORRECTED", "spark.sql.legacy.timeParserPolicy", "CORRECTED"),
];

/// Those that size the cluster, which all steps share: how their names start, and the setting that does it.
const SIZES: [(&str, &str); 9] = [
    ("DRIVER_CORES_", "spark.driver.cores"),
    ("DRIVER_MEMORY_OVERHEAD_", "spark.driver.memoryOverhead"),
    ("DRIVER_MEMORY_", "spark.driver.memory"),
    ("DYNAMIC_ALLOCATION_", "spark.dynamicAllocation.enabled"),
    ("EXECUTOR_CORES_", "spark.executor.cores"),
    ("EXECUTOR_MEMORY_OFFHEAP_", "spark.memory.offHeap.size"),
    ("EXECUTOR_MEMORY_OVERHEAD_", "spark.executor.memoryOverhead"),
    ("EXECUTOR_MEMORY_", "spark.executor.memory"),
    ("NUM_EXECUTORS_", "spark.executor.instances"),
];

/// Gives a note for the user if the profile cannot be applied.
pub(super) fn apply(profile: &str, step: &mut Step) -> Option<String> {
    if let Some((_, key, value)) = SETTINGS.iter().find(|(name, ..)| *name == profile) {
        spark::set(step, key, value);
        return None;
    }
    Some(match SIZES.iter().find(|(start, _)| profile.starts_with(start)) {
        Some((_, key)) => {
            format!(
                "the profile `{profile}` is not applied, since all steps share one Spark; set `{key}` in `[spark] conf`"
            )
        }
        None => {
            format!("the profile `{profile}` is unknown and not applied; put its settings in `[spark] conf`")
        }
    })
}
