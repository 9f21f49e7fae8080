/* A run keeps the defaults that it began with, so a later version's neither change nor block it.
 *
 * They are stored as {"section.key": "value"}, with "" for a key that had no value. The section of
 * a transform's options is transform.NAME. A plugin's defaults count only while the run has that
 * plugin, which "section.plugin.name" holds. */
#ifndef CORE_CONFIG_KEPT_H
#define CORE_CONFIG_KEPT_H

#include "base/json.h"
#include "config/run_config.h"

/* What the run's settings leave unset, of all that decides what it computes or hands over. */
json_t *kept_describe(const run_config *config);

/* For a key that is unset: the value that the run began with, or NULL. `plugin_name` may be NULL.
 */
const char *kept_default(const settings *all, const char *section, const char *plugin_name,
                         const char *key);

/* Says whose defaults those of a section are. */
void kept_note_plugin(json_t *kept, const char *section, const char *plugin_name);

#endif
