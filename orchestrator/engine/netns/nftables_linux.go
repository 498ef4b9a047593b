package netns

import (
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"
)

// The priorities of netfilter's hooks, before and after connection tracking.
const rawPriority, natPriority = -300, -100

// redirection returns a batch for the family of the loopback range own. For IPv4, nft would write it:
//
//	table ip koloni {
//		chain spare {
//			type filter hook output priority raw
//			ip saddr 127.0.0.0/8 ip daddr 127.0.0.0/8 notrack
//		}
//		chain divert {
//			type nat hook output priority -100
//			meta l4proto tcp dnat to :port
//		}
//	}
//
// Untracked packets skip NAT, so commands reach each other as before. The
// address is left as it is, which gives each one its own stock of source ports.
func redirection(own netip.Prefix, port uint16) [][]byte {
	protocol := family(own.Addr()) // netfilter's numbers for the two are the same
	create := func(kind uint16, attributes ...[]byte) []byte {
		return netfilterMessage(unix.NFNL_SUBSYS_NFTABLES<<8|kind, unix.NLM_F_CREATE|unix.NLM_F_ACK, protocol, attributes...)
	}
	const table = "koloni"
	chain := func(name, kind string, priority int32) []byte {
		return create(unix.NFT_MSG_NEWCHAIN, text(unix.NFTA_CHAIN_TABLE, table), text(unix.NFTA_CHAIN_NAME, name), text(unix.NFTA_CHAIN_TYPE, kind),
			nested(unix.NFTA_CHAIN_HOOK, number(unix.NFTA_HOOK_HOOKNUM, unix.NF_INET_LOCAL_OUT), number(unix.NFTA_HOOK_PRIORITY, uint32(priority))))
	}
	rule := func(chain string, expressions ...[]byte) []byte {
		return create(unix.NFT_MSG_NEWRULE, text(unix.NFTA_RULE_TABLE, table), text(unix.NFTA_RULE_CHAIN, chain), nested(unix.NFTA_RULE_EXPRESSIONS, expressions...))
	}
	edge := func(kind uint16) []byte {
		return message(kind, 0, []byte{unix.AF_UNSPEC, unix.NFNETLINK_V0}, big16(unix.NFNL_SUBSYS_NFTABLES))
	}

	sourceAt, destinationAt := uint32(12), uint32(16) // in the IP header
	if own.Addr().Is6() {
		sourceAt, destinationAt = 8, 24
	}
	start := own.Addr().AsSlice()[:own.Bits()/8]
	return [][]byte{
		edge(unix.NFNL_MSG_BATCH_BEGIN),
		create(unix.NFT_MSG_NEWTABLE, text(unix.NFTA_TABLE_NAME, table)),
		chain("spare", "filter", rawPriority),
		rule("spare", loadHeader(sourceAt, len(start)), equals(start), loadHeader(destinationAt, len(start)), equals(start), expression("notrack")),
		chain("divert", "nat", natPriority),
		rule("divert",
			expression("meta", number(unix.NFTA_META_DREG, register), number(unix.NFTA_META_KEY, unix.NFT_META_L4PROTO)),
			equals([]byte{unix.IPPROTO_TCP}),
			expression("immediate", number(unix.NFTA_IMMEDIATE_DREG, register), data(unix.NFTA_IMMEDIATE_DATA, big16(port))),
			expression("nat", number(unix.NFTA_NAT_TYPE, unix.NFT_NAT_DNAT), number(unix.NFTA_NAT_FAMILY, uint32(protocol)), number(unix.NFTA_NAT_REG_PROTO_MIN, register))),
		edge(unix.NFNL_MSG_BATCH_END),
	}
}

// netfilterHeaderBytes is the size of struct nfgenmsg.
const netfilterHeaderBytes = 4

func netfilterMessage(kind, flags uint16, family int, attributes ...[]byte) []byte {
	header := [netfilterHeaderBytes]byte{byte(family), unix.NFNETLINK_V0}
	return message(kind, flags, append([][]byte{header[:]}, attributes...)...)
}

// register carries a value from one expression to the next.
const register = unix.NFT_REG_1

func expression(name string, attributes ...[]byte) []byte {
	return nested(unix.NFTA_LIST_ELEM, text(unix.NFTA_EXPR_NAME, name), nested(unix.NFTA_EXPR_DATA, attributes...))
}

func loadHeader(offset uint32, length int) []byte {
	return expression("payload", number(unix.NFTA_PAYLOAD_DREG, register), number(unix.NFTA_PAYLOAD_BASE, unix.NFT_PAYLOAD_NETWORK_HEADER),
		number(unix.NFTA_PAYLOAD_OFFSET, offset), number(unix.NFTA_PAYLOAD_LEN, uint32(length)))
}

func equals(value []byte) []byte {
	return expression("cmp", number(unix.NFTA_CMP_SREG, register), number(unix.NFTA_CMP_OP, unix.NFT_CMP_EQ), data(unix.NFTA_CMP_DATA, value))
}

func data(kind uint16, value []byte) []byte {
	return nested(kind, attribute(unix.NFTA_DATA_VALUE, value))
}

func text(kind uint16, value string) []byte { return attribute(kind, append([]byte(value), 0)) }

func number(kind uint16, value uint32) []byte {
	return attribute(kind, binary.BigEndian.AppendUint32(nil, value))
}
