/* The entry point, with the tables of other releases and broken ones. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "sample.h"

typedef struct Library {
  const PlaitHost* host;
  char name[64];
  PlaitExtension extension;
  PlaitPlugin table;
  unsigned char later_functions[256];
} Library;

static Library* library(void) {
  static Library library;
  return &library;
}

const PlaitHost* host(void) { return library()->host; }
const char* own_name(void) { return library()->name; }
int is(const char* name) { return strcmp(own_name(), name) == 0; }

static void set_up(Library* self) {
  Dl_info info;
  dladdr(self, &info);
  sscanf(strrchr(info.dli_fname, '/'), "/libplait_%63[^.]", self->name);
  PlaitPlugin* table = &self->table;
  *table = sample_table();
  /* A host that calls what lies past the table crashes. */
  memset(self->later_functions, 0xFF, sizeof self->later_functions);
  if (is("older") || is("ragged")) {
    const size_t required = offsetof(PlaitPlugin, submit) + sizeof table->submit;
    memset((char*)table + required, 0xFF, sizeof(PlaitPlugin) - required);
    table->size = required + (is("ragged") ? 4 : 0);
  }
  if (is("newer")) {
    /* The functions that later releases add are null here, but for the last. */
    memset(self->later_functions, 0, sizeof self->later_functions - sizeof table->submit);
    table->size += sizeof self->later_functions;
    self->extension = (PlaitExtension){sizeof(PlaitExtension), NULL, 0xFFFFFFFF};
    table->next = &self->extension;
  }
  if (is("too_new")) ++table->abi_version;
  if (is("sizeless")) table->size = 0;
  if (is("incomplete")) {
    table->claim = NULL;
    table->submit = NULL;
  }
}

const PlaitPlugin* plait_plugin(const PlaitHost* given) {
  Library* self = library();
  if (self->host == NULL) {
    self->host = given;
    set_up(self);
  }
  return is("null") ? NULL : &self->table;
}
