# Packs the tree that `make rpm` has installed in _topdir/staged.

# The program is packed as it was linked, with its symbols.
%global __os_install_post %{nil}
%global _build_id_links none
%global _build_name_fmt %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm
# Every rpm since RHEL 6 reads xz, and one in FIPS mode takes no MD5.
%global _binary_payload w2.xzdio
%global _binary_filedigest_algorithm 8

Name: hearth
Version: %{hearth_version}
Release: 1
Summary: eBPF profiler for native code and the JVM
License: see /usr/share/doc/hearth/NOTICE
AutoReqProv: no

%description
hearth records where programs spend their time, on and off the CPU, and draws
it as flame graphs. It needs no frame pointers and no JVM flags. It also reads
other profilers' files, times named functions exactly, and can run as a
continuous agent, which this package installs but does not start.

%install
cp -a %{_topdir}/staged/. %{buildroot}
gzip -9n %{buildroot}/usr/share/man/man1/hearth.1

%preun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
    systemctl disable --now hearth-agent.service || true
fi

# An agent that is running goes on with the new program.
%postun
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || true
    [ "$1" = 0 ] || systemctl try-restart hearth-agent.service || true
fi

%files
%defattr(644, root, root, 755)
%attr(755, root, root) /usr/bin/hearth
%dir /etc/hearth
%config(noreplace) /etc/hearth/agent.conf
/usr/lib/systemd/system/hearth-agent.service
/usr/share/bash-completion/completions/hearth
/usr/share/fish/vendor_completions.d/hearth.fish
/usr/share/zsh/site-functions/_hearth
%doc /usr/share/man/man1/hearth.1.gz
%doc /usr/share/doc/hearth
