# contrib/package.sh builds this, and defines laneway_version.
# "--with cuda" needs cuda.h at build time, and nothing of CUDA's afterwards.
%bcond_with cuda

# Other packages must never take this libucp.so.0 for UCX's, nor this one UCX's for its own.
%global __provides_exclude_from ^%{_libdir}/laneway/.*$
%global __requires_exclude ^libucp\\.so.*$

Name:           laneway
Version:        %{laneway_version}
Release:        1%{?dist}
Summary:        Messaging library for clusters, with the UCP API
License:        BSD-3-Clause
Source0:        laneway-%{version}.tar.gz
ExclusiveArch:  x86_64 aarch64

BuildRequires:  gcc make pkgconfig
BuildRequires:  libsodium-devel jansson-devel numactl-devel uthash-devel rdma-core-devel

%description
Tag matching, remote memory access and active messages over shared memory, RDMA,
TCP and CUDA. It proves a path before using it, and moves to another when one
dies. The library and its headers have folders of their own, so the package can
be installed beside UCX. "laneway run" runs a UCP or MPI program on it.

%prep
%setup -q

%build
%configure --with-verbs %{?with_cuda:--with-cuda}%{!?with_cuda:--without-cuda}
%make_build

%install
%make_install

%files
%license LICENSE
%doc README.md docs examples
%{_bindir}/laneway
%{_includedir}/laneway/
%{_libdir}/laneway/
%{_libdir}/pkgconfig/laneway.pc
%{_mandir}/man1/laneway.1*
%{_datadir}/bash-completion/completions/laneway
