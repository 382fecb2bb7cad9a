/* Labels from the cgroup layouts of container runtimes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib.h>

#include "process/container.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define UID "5f1b7c1e-8a3d-4c2b-9e6f-0a1b2c3d4e5f"
#define UID_ "5f1b7c1e_8a3d_4c2b_9e6f_0a1b2c3d4e5f"

static const char *or_empty(const char *text)
{
    return text ? text : "";
}

/* Makes the programs' record out of what /proc/PID/cgroup would say, which lists the hierarchies backwards.
 */
static struct placement parse_listing(const char *listing)
{
    g_autoptr(GString) record = g_string_new(NULL);
    g_auto(GStrv) lines = g_strsplit(listing, "\n", -1);
    for (guint i = g_strv_length(lines); i-- > 0;) {
        g_auto(GStrv) fields = g_strsplit(lines[i], ":", 3);
        if (!fields[0] || strcmp(fields[2], "/") == 0)
            continue;
        g_string_append_printf(record, "%c%s%c", fields[1][0] ? '1' : '2',
                               g_str_has_prefix(fields[1], "name=") ? fields[1] + strlen("name=") : "", 0);
        g_auto(GStrv) names = g_strsplit(fields[2], "/", -1);
        for (guint name = g_strv_length(names); name-- > 0;)
            g_string_append_c(g_string_append(record, names[name]), 0);
    }
    return placement_parse(record->str, record->len);
}

static void runtimes_are_recognised(void **state)
{
    (void)state;
    static const struct {
        const char *text, *unit, *container, *pod;
    } cases[] = {
        {"0::/system.slice/nginx.service\n", "nginx.service", "", ""},
        {"0::/user.slice/user@1000.service/app.slice/a.scope", "a.scope", "", ""},
        {"0::/system.slice/docker-" ID ".scope", "docker-" ID ".scope", ID, ""},
        {"4:memory:/docker/" ID "\n1:name=systemd:/docker/" ID "\n0::/system.slice/containerd.service", "",
         ID, ""},
        {"3:cpu,cpuacct:/kubepods/burstable/pod" UID "/" ID "\n0::/", "", ID, UID},
        {"0::/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" UID_ ".slice/cri-containerd-" ID
         ".scope",
         "cri-containerd-" ID ".scope", ID, UID},
        {"0::/system.slice/containerd.service/kubepods-pod" UID_ ".slice:cri-containerd:" ID,
         "containerd.service", ID, UID},
        {"0::/kubepods-besteffort-pod" UID_ ".slice/crio-" ID ".scope/container", "crio-" ID ".scope", ID,
         UID},
        {"0::/kubepods/pod" UID "/crio-conmon-" ID, "", "", UID},
        {"0::/kubepods/pod0123456789abcdef0123456789abcdef/" ID, "", ID, "0123456789abcdef0123456789abcdef"},
        {"0::/machine.slice/libpod-" ID ".scope/container", "libpod-" ID ".scope", ID, ""},
        {"2:pids:/libpod_parent/libpod-" ID, "", ID, ""},
        {"0::/machine.slice/libpod-conmon-" ID ".scope", "libpod-conmon-" ID ".scope", "", ""},
        {"0::/machine.slice/machine-web\\x2d1.scope/payload", "machine-web\\x2d1.scope", "web-1", ""},
        {"0::/machine.slice/machine-web.scope/payload/system.slice/nginx.service", "nginx.service", "web",
         ""},
        {"0::/machine.slice/systemd-nspawn@web-1.service/payload/init.scope", "init.scope", "web-1", ""},
        {"0::/machine.slice/systemd-nspawn@web.service/supervisor", "systemd-nspawn@web.service", "", ""},
        {"0::/machine.slice/web.scope/payload", "web.scope", "web", ""},
        {"0::/machine.slice/_cpu.scope/payload", "_cpu.scope", "cpu", ""},
        {"4:memory:/machine.slice/machine-web.scope\n1:name=systemd:/machine.slice/machine-web.scope/payload",
         "machine-web.scope", "web", ""},
        {"0::/machine.slice/machine-qemu\\x2d1\\x2dvm.scope/libvirt/vcpu0", "machine-qemu\\x2d1\\x2dvm.scope",
         "", ""},
        {"0::/user.slice/session-1.scope/payload", "session-1.scope", "", ""},
        {"0::/lxc.payload.web", "", "web", ""},
        {"0::/lxc.payload.shop_web-1/system.slice/nginx.service", "nginx.service", "shop_web-1", ""},
        {"0::/lxc.monitor.web", "", "", ""},
        {"0::/lxc.pivot", "", "", ""},
        {"0::/lxc.payload.", "", "", ""},
        {"2:pids:/lxc.payload/web", "", "web", ""},
        {"0::/lxc/101/ns/system.slice/nginx.service", "nginx.service", "101", ""},
        {"0::/lxc.monitor/101", "", "", ""},
        {"0::/lxc/lxc/init.scope", "init.scope", "lxc", ""},
        {"0::/lxc.payload.outer/lxc.payload.inner", "", "inner", ""},
        {"4:memory:/lxc.payload.web\n1:name=systemd:/lxc.payload.web/system.slice/a.service\n0::/"
         "lxc.payload.web",
         "a.service", "web", ""},
        {"4:memory:/lxc.payload.node/kubepods/pod" UID "/" ID
         "\n0::/lxc.payload.node/system.slice/k3s.service",
         "", ID, UID},
        {"0::/jobs/" ID "0/pod" UID, "", "", ""},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct placement placement = parse_listing(cases[i].text);
        assert_string_equal(or_empty(placement.unit), cases[i].unit);
        assert_string_equal(or_empty(placement.container_id), cases[i].container);
        assert_string_equal(or_empty(placement.pod_uid), cases[i].pod);
        placement_clear(&placement);
    }
}

static void the_hierarchy_in_use_gives_the_path(void **state)
{
    (void)state;
    static const char *const cases[][2] = {{"4:memory:/a\n0::/b\n", "/b"},
                                           {"4:memory:/a\n1:cpu:/\n0::/\n", "/a"},
                                           {"0::/\n", "/"},
                                           {"0::/a:b\n", "/a:b"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct placement placement = parse_listing(cases[i][0]);
        assert_string_equal(placement.cgroup, cases[i][1]);
        placement_clear(&placement);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(runtimes_are_recognised),
        cmocka_unit_test(the_hierarchy_in_use_gives_the_path),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
