#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/wait.h>

#include <cmocka.h>

#include "process/service.h"

#define TOMCAT "org.apache.catalina.startup.Bootstrap"

static void services_are_named(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"/usr/bin/java -Xmx1g -jar /srv/shop.jar serve", "shop.jar"},
        {"java -cp a.jar:b.jar --add-opens java.base/java.io=ALL-UNNAMED com.example.Main -jar x",
         "com.example.Main"},
        {"java -p mods -m shop/com.example.Main", "com.example.Main"},
        {"java --module=shop", "shop"},
        {"java @options com.example.Main", "com.example.Main"},
        {"java @options hunter2", "name"},
        {"java -cp", "name"},
        {"java -cp bootstrap.jar " TOMCAT " start", "tomcat"},
        {"java -Dcatalina.base=/var/lib/tomcat10 -Dcatalina.home=/usr/share/tomcat10 " TOMCAT, "tomcat"},
        {"java -Dcatalina.base=/opt/apache-9/ -Dcatalina.home=/opt/apache-9 " TOMCAT, "tomcat"},
        {"java -Dcatalina.base=/var/lib/tomcat9 -Dcatalina.home=/opt/apache " TOMCAT, "tomcat"},
        {"java -Dcatalina.base=/srv/shop -Dcatalina.home=/opt/tomcat " TOMCAT, "tomcat-shop"},
        {"java -Dcatalina.base=/srv/tomcat9-shop/ " TOMCAT, "tomcat-shop"},
        {"java -Dcatalina.base=/srv/tomcat-1 " TOMCAT, "tomcat-1"},
        {"java -Dcatalina.base=. -Dcatalina.base " TOMCAT, "tomcat"},
        {"java -Dcatalina.home=/opt/t -jar /opt/t/bin/bootstrap.jar", "tomcat"},
        {"java -jar bootstrap.jar", "bootstrap.jar"},
        {"java -jar /opt/jetty-home/start.jar", "jetty"},
        {"java -Djetty.home=/usr/local/jetty -Djetty.base=/srv/jetty-base -jar start.jar", "jetty"},
        {"java -Djetty.base=/srv/shop org.eclipse.jetty.xml.XmlConfiguration", "jetty-shop"},
        {"java -Djetty.home=/opt/solr/server -Dsolr.solr.home=/var/solr -jar start.jar", "solr"},
        {"java -jar start.jar", "start.jar"},
        {"java -jar /opt/jetty\xff/start.jar", "jetty"},
        {"java com.example.a.name.that.is.not.Utf8\xf5", "com.example.a.name.that.is.not.Utf8\xf5"},
        {"java -D[Standalone] -jar /w/jboss-modules.jar -mp /w/modules -Djboss.server.base.dir=/w/standalone",
         "wildfly"},
        {"java -jar /w/jboss-modules.jar -Djboss.server.base.dir=/w/billing", "wildfly-billing"},
        {"java -Dweblogic.Name=AdminServer weblogic.Server", "weblogic-AdminServer"},
        {"java org.springframework.boot.loader.JarLauncher", "spring-boot"},
        {"java -cp /app/shop.jar org.springframework.boot.loader.launch.PropertiesLauncher", "shop.jar"},
        {"java -cp a.jar:b.jar org.springframework.boot.loader.WarLauncher", "spring-boot"},
        {"java org.springframework.boot.loader.launch.JarLauncher --spring.application.name=cart", "cart"},
        {"java -Dspring.application.name=cart -jar shop.jar", "shop.jar"},
        {"java -jar /deployments/quarkus-run.jar", "quarkus"},
        {"java -Dquarkus.application.name=quarkus-cart -jar quarkus-run.jar", "quarkus-cart"},
        {"python3.11 -u /srv/worker.py --fast", "worker.py"},
        {"python3 -m http.server", "http.server"},
        {"python3 -X perf app.py", "app.py"},
        {"node --perf-basic-prof --interpreted-frames-native-stack app.js", "app.js"},
        {"python3 -c secret()", "name"},
        {"node --max-old-space-size=100 app.js", "app.js"},
        {"nginx -g daemon", "name"},
        {"", "name"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(GStrv) argv = g_strsplit(cases[i][0], " ", -1);
        g_autofree char *service = service_name(argv, "name");
        assert_string_equal(service, cases[i][1]);
    }
}

/* Of a new process with that environment. */
static char *declared_by(char **environment, bool *has_environment)
{
    GPid pid;
    int input, output;
    assert_true(g_spawn_async_with_pipes(NULL, (char *[]){"/bin/cat", NULL}, environment,
                                         G_SPAWN_DO_NOT_REAP_CHILD, NULL, NULL, &pid, &input, &output, NULL,
                                         NULL));
    char byte = 0;
    assert_true(write(input, &byte, 1) == 1 && read(output, &byte, 1) == 1);
    char *name = service_declared_name(pid, has_environment);
    close(input);
    close(output);
    waitpid(pid, NULL, 0);
    return name;
}

static void only_that_variable_counts(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"OTEL_SERVICE_NAME=shop", "shop"},
        {"A=1|OTEL_SERVICE_NAME= my shop=1 |OTEL_SERVICE_NAME=later", "my shop=1"},
        {"OTEL||OTEL_SERVICE_NAME|OTEL_SERVICE_NAME=shop", "shop"},
        {"MY_OTEL_SERVICE_NAME=a|OTEL_SERVICE_NAMES=b|A=OTEL_SERVICE_NAME=c", "none"},
        {"OTEL_SERVICE_NAME=|A=secret", "none"},
        {"", "none"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(GStrv) environment = g_strsplit(cases[i][0], "|", -1);
        bool has_environment;
        g_autofree char *name = declared_by(environment, &has_environment);
        assert_string_equal(name ? name : "none", cases[i][1]);
        assert_int_equal(has_environment, environment[0] != NULL);
    }
}

static void the_variable_may_straddle_two_reads_and_is_bounded(void **state)
{
    (void)state;
    bool has_environment;
    for (size_t before = 16384 - 25; before <= 16384; before++) {
        g_autofree char *filler = g_strnfill(before, 'x');
        g_autofree char *name =
            declared_by((char *[]){filler, "OTEL_SERVICE_NAME=shop", NULL}, &has_environment);
        assert_string_equal(name, "shop");
    }
    g_autofree char *value = g_strnfill(50000, 'x'),
                    *variable = g_strconcat("OTEL_SERVICE_NAME=", value, NULL);
    g_autofree char *name = declared_by((char *[]){variable, NULL}, &has_environment);
    assert_int_equal(strlen(name), 1024);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(services_are_named),
        cmocka_unit_test(only_that_variable_counts),
        cmocka_unit_test(the_variable_may_straddle_two_reads_and_is_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
