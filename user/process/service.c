#include "process/service.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

#include "base/wildcards.h"
#include "process/procfs.h"

enum {
    LONGEST_NAME_BYTES = 1024
};

static const char *last_part(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool is_qualified_class(const char *word)
{
    const char *dot = strrchr(word, '.');
    return dot && g_ascii_isupper(dot[1]) && !strpbrk(word, "/=: ");
}

/* The main class, the module or the path of the jar. */
static const char *java_entry(char *const *arguments)
{
    static const char *const take_a_value[] = {
        "-cp",
        "-classpath",
        "--class-path",
        "-p",
        "--module-path",
        "--upgrade-module-path",
        "--add-modules",
        "--add-opens",
        "--add-exports",
        "--add-reads",
        "--patch-module",
        "--limit-modules",
        "--source",
        "--enable-native-access",
        NULL,
    };
    /* An argument file may hold the main class, and then what follows it are the program's own arguments. */
    bool after_file = false;
    for (; *arguments; arguments++) {
        const char *word = *arguments;
        if (g_str_has_prefix(word, "--module="))
            return word + strlen("--module=");
        if (arguments[1] && (!strcmp(word, "-jar") || !strcmp(word, "-m") || !strcmp(word, "--module")))
            return arguments[1];
        if (arguments[1] && g_strv_contains(take_a_value, word))
            arguments++;
        else if (word[0] == '@')
            after_file = true;
        else if (word[0] != '-')
            return !after_file || is_qualified_class(word) ? word : NULL;
    }
    return NULL;
}

/* Entry points that every user of a server or a framework shares. */
static const struct launcher {
    const char *entry;    /* a pattern for the main class or the jar */
    const char *needs;    /* a property that must be set, where the entry says too little */
    const char *name;     /* the server's */
    const char *instance; /* the property that names this instance of it, or its folder */
    const char *home;     /* the property that names the installation's folder */
    const char *usual;    /* the instance that it comes with */
    const char *own_name; /* for a framework, the property that names the application */
} launchers[] = {
    {"org.apache.catalina.startup.Bootstrap", .name = "tomcat", "catalina.base", "catalina.home"},
    {"bootstrap.jar", "catalina.home", "tomcat", "catalina.base", .home = "catalina.home"},
    {"start.jar", "solr.solr.home", .name = "solr"},
    {"start.jar", "jetty.home", "jetty", "jetty.base", .home = "jetty.home"},
    {"*jetty*/start.jar", .name = "jetty", "jetty.base", "jetty.home"},
    {"org.eclipse.jetty.start.Main", .name = "jetty", "jetty.base", "jetty.home"},
    {"org.eclipse.jetty.xml.XmlConfiguration", .name = "jetty", "jetty.base", "jetty.home"},
    {"jboss-modules.jar", .name = "wildfly", "jboss.server.base.dir", .usual = "standalone"},
    {"org.jboss.modules.Main", .name = "wildfly", "jboss.server.base.dir", .usual = "standalone"},
    {"weblogic.Server", .name = "weblogic", "weblogic.Name"},
    {"ws-server.jar", .name = "liberty"},
    {"com.ibm.wsspi.bootstrap.WSPreLauncher", .name = "websphere"},
    {"com.sun.enterprise.glassfish.bootstrap.*Main", .name = "glassfish", "com.sun.aas.instanceRoot",
     .usual = "domain1"},
    {"org.apache.karaf.main.Main", .name = "karaf", "karaf.base", "karaf.home"},
    {"org.springframework.boot.loader.*Launcher", .name = "spring-boot",
     .own_name = "spring.application.name"},
    {"io.quarkus.bootstrap.runner.QuarkusEntryPoint", "kc.home.dir", .name = "keycloak"},
    {"io.quarkus.bootstrap.runner.QuarkusEntryPoint", .name = "quarkus",
     .own_name = "quarkus.application.name"},
    {"quarkus-run.jar", .name = "quarkus", .own_name = "quarkus.application.name"},
};

/* The last value of -DNAME=VALUE, or of Spring's --NAME=VALUE. WildFly's come after the jar. */
static const char *property(char *const *arguments, const char *name)
{
    const char *value = NULL;
    for (; name && *arguments; arguments++) {
        const char *word = *arguments;
        if ((g_str_has_prefix(word, "-D") || g_str_has_prefix(word, "--")) &&
            g_str_has_prefix(word + 2, name) && word[2 + strlen(name)] == '=')
            value = word + 3 + strlen(name);
    }
    return value && *value ? value : NULL;
}

static const struct launcher *find_launcher(char *const *arguments, const char *entry)
{
    for (const struct launcher *row = launchers; row < launchers + G_N_ELEMENTS(launchers); row++) {
        if (wildcards_match(row->entry, strchr(row->entry, '/') ? entry : last_part(entry)) &&
            (!row->needs || property(arguments, row->needs)))
            return row;
    }
    return NULL;
}

/* `tomcat`, or `tomcat-shop` for one of several instances. A folder that is named after the server, such as
 * /var/lib/tomcat10, tells nothing more, and its version would change the name with each upgrade. */
static char *server_name(const struct launcher *server, char *const *arguments)
{
    const char *place = property(arguments, server->instance), *home = property(arguments, server->home);
    g_autofree char *instance = g_path_get_basename(place ? place : ".");
    g_autofree char *usual = home ? g_path_get_basename(home) : g_strdup(server->usual);
    const char *own = instance + (g_str_has_prefix(instance, server->name) ? strlen(server->name) : 0);
    if (own != instance) {
        own += strspn(own, G_CSET_DIGITS ".");
        own += strspn(own, "-_@");
    }
    if (!g_ascii_isalnum(*own) || g_strcmp0(instance, usual) == 0 || strcmp(own, "base") == 0)
        return g_strdup(server->name);
    return g_strconcat(server->name, "-", own, NULL);
}

/* The class path, if that is one archive. */
static const char *only_archive(char *const *arguments)
{
    static const char *const options[] = {"-cp", "-classpath", "--class-path", NULL};
    for (; arguments[0] && arguments[1]; arguments++) {
        if (g_strv_contains(options, arguments[0]) && !strpbrk(arguments[1], ":*") &&
            (g_str_has_suffix(arguments[1], ".jar") || g_str_has_suffix(arguments[1], ".war")))
            return last_part(arguments[1]);
    }
    return NULL;
}

static const char *application_name(const struct launcher *framework, char *const *arguments)
{
    const char *name = property(arguments, framework->own_name);
    if (!name)
        name = property(arguments, "loader.main");
    if (!name)
        name = only_archive(arguments);
    return name && !find_launcher(arguments, name) ? name : framework->name;
}

static char *java_service(char *const *arguments)
{
    const char *entry = java_entry(arguments);
    if (!entry)
        return NULL;
    const struct launcher *launcher = find_launcher(arguments, entry);
    if (launcher && !launcher->own_name)
        return server_name(launcher, arguments);
    return g_strdup(launcher ? application_name(launcher, arguments) : last_part(entry));
}

/* Each interpreter has options of its own that take code or values, so only the plain cases are named. */
static const char *script_service(char *const *arguments)
{
    static const char *const plain_flags[] = {"-u",
                                              "-B",
                                              "-O",
                                              "-s",
                                              "-S",
                                              "-w",
                                              "-Xperf",
                                              "--perf-basic-prof",
                                              "--perf-basic-prof-only-functions",
                                              "--interpreted-frames-native-stack",
                                              NULL};
    for (; *arguments; arguments++) {
        if (strcmp(*arguments, "-X") == 0 && arguments[1])
            arguments++;
        else if (!g_strv_contains(plain_flags, *arguments) &&
                 !(g_str_has_prefix(*arguments, "--") && strchr(*arguments, '=')))
            break;
    }
    if (*arguments && strcmp(*arguments, "-m") == 0)
        arguments++;
    return *arguments && **arguments != '-' ? last_part(*arguments) : NULL;
}

static bool is_interpreter(const char *program)
{
    static const char *const interpreters[] = {"python", "pypy", "node", "ruby", "perl", "php", NULL};
    g_autofree char *stem = g_strndup(program, strcspn(program, "0123456789"));
    return g_strv_contains(interpreters, stem);
}

char *service_name(char *const *argv, const char *process_name)
{
    g_autofree char *name = NULL;
    if (argv && argv[0] && strcmp(last_part(argv[0]), "java") == 0)
        name = java_service(argv + 1);
    else if (argv && argv[0] && is_interpreter(last_part(argv[0])))
        name = g_strdup(script_service(argv + 1));
    const char *chosen = name && *name ? name : process_name;
    return g_strndup(chosen, strnlen(chosen, LONGEST_NAME_BYTES));
}

char *service_declared_name(pid_t pid, bool *has_environment)
{
    char *name = procfs_read_variable(pid, "OTEL_SERVICE_NAME", LONGEST_NAME_BYTES, has_environment);
    if (name && !*g_strstrip(name))
        g_clear_pointer(&name, g_free);
    return name;
}
